#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace ncd {

/// Distances between named things. It is symmetric, and its names are distinct and sorted.
struct Matrix {
  std::vector<std::string> names;
  std::vector<double> cells;  ///< Row by row.

  [[nodiscard]] std::size_t size() const noexcept { return names.size(); }

  [[nodiscard]] double at(std::size_t row, std::size_t column) const { return cells[row * size() + column]; }

  [[nodiscard]] std::span<const double> row(std::size_t index) const {
    return std::span(cells).subspan(index * size(), size());
  }

  /// Sets the distance in both directions.
  void set(std::size_t first, std::size_t second, double distance) {
    cells[first * size() + second] = cells[second * size() + first] = distance;
  }
};

}  // namespace ncd
