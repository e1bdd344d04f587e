#pragma once

#include <iosfwd>
#include <string_view>

#include "matrix.hpp"

namespace ncd {

/// Writes a row for each name: the name, then its distances to 9 decimals, separated by tabs.
void write_matrix(std::ostream& out, const Matrix& matrix);

/// The value that `distance` has after it is written and read back.
double as_written(double distance);

/// Reads what `write_matrix` writes, and the other forms that docs/ncd.md lists. Where the two distances
/// of a pair differ it takes their mean, and says so in `notes`. Its errors name the line.
Matrix parse_matrix(std::string_view text, std::ostream& notes);

}  // namespace ncd
