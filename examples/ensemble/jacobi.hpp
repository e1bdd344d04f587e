#pragma once

// Heat in a square plate whose top edge is held hot and whose other edges are held at 0.

#include <cstddef>
#include <span>
#include <vector>

namespace ensemble {

struct Problem {
  int size = 0;  ///< Points along a side, without the edges.
  double top = 0;
};

struct Solution {
  std::vector<double> temperatures;  ///< Row by row.
  int sweeps = 0;

  friend bool operator==(const Solution&, const Solution&) = default;
};

/// A solve ends when no point has changed by more than this in a sweep.
inline constexpr double tolerance = 1e-3;

/// One of `parts` bands of rows, with a copy of the row above it and of the row below.
class Strip {
 public:
  Strip(const Problem& problem, int part, int parts);

  /// Replaces each point by the mean of its neighbours, and returns the largest change.
  double sweep();

  [[nodiscard]] std::span<double> above() { return row(0); }
  [[nodiscard]] std::span<double> first() { return row(1); }
  [[nodiscard]] std::span<double> last() { return row(rows_); }
  [[nodiscard]] std::span<double> below() { return row(rows_ + 1); }
  [[nodiscard]] std::vector<double> temperatures() const;

 private:
  [[nodiscard]] std::span<double> row(std::size_t index) {
    return std::span(points_).subspan(index * width_, width_);
  }

  std::size_t width_;
  std::size_t rows_;
  std::vector<double> points_;
};

Solution solve_serially(const Problem& problem);

/// A task for a team, which talks with its own messages and collectives.
Solution solve_with_messages(const Problem& problem);

/// A task for a team, which calls MPI if it runs on ranks, and is otherwise `solve_with_messages`.
Solution solve_on_team(const Problem& problem);

}  // namespace ensemble
