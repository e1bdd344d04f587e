#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace drover::cli {

using Fields = std::vector<std::string>;

/// Cuts a line into its columns, and returns false if it ends inside a quoted field.
using Splitter = std::function<bool(std::string_view line, Fields& fields)>;

/// The splitter for --colsep and --csv. With neither, a line is one column. A separator of one character
/// is that character, and a longer one is a regular expression. Blanks around a column are dropped,
/// unless they are within a CSV field's quotes.
Splitter make_splitter(const std::string& separator, bool csv);

}  // namespace drover::cli
