#pragma once

// An age-structured population on a square grid, as in fisheries.

#include <drover/drover.hpp>

#include <cstddef>
#include <vector>

namespace cohorts {

struct Model {
  std::size_t ages = 10;
  std::size_t steps = 20;
  std::size_t side = 100;    ///< Of the grid, in cells.
  drover::Seconds pause{0};  ///< Each step of a cohort also sleeps so long, to stand in for a costlier model.

  [[nodiscard]] std::size_t cells() const { return side * side; }
  [[nodiscard]] std::size_t cohorts() const { return ages + steps - 1; }
  /// Where a cohort's density is kept for the step in which it has this age.
  [[nodiscard]] std::size_t chunk(std::size_t cohort, std::size_t age) const {
    return (cohort + age + 1 - ages) * ages + cohort % ages;
  }
};

/// An array with a chunk for each step and age class.
drover::Array<double> make_history(drover::Pool& pool, const Model& model);

/// Fills the history with one task for each cohort.
void simulate(drover::Pool& pool, const Model& model, const drover::Array<double>& history);

/// The same numbers from a plain loop over time, chunk by chunk.
std::vector<std::vector<double>> simulate_serially(const Model& model);

}  // namespace cohorts
