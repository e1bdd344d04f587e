#include "jacobi.hpp"

#include <algorithm>
#include <cmath>
#include <drover/drover.hpp>

namespace ensemble {

Strip::Strip(const Problem& problem, int part, int parts)
    : width_(problem.size),
      rows_(width_ * (part + 1) / parts - width_ * part / parts),
      points_((rows_ + 2) * width_) {
  if (part == 0) std::ranges::fill(above(), problem.top);
}

double Strip::sweep() {
  const std::vector<double> old = points_;
  double change = 0;
  for (std::size_t at = width_; at < (rows_ + 1) * width_; ++at) {
    const double left = at % width_ > 0 ? old[at - 1] : 0;
    const double right = (at + 1) % width_ > 0 ? old[at + 1] : 0;
    points_[at] = (left + right + old[at - width_] + old[at + width_]) / 4;
    change = std::max(change, std::abs(points_[at] - old[at]));
  }
  return change;
}

std::vector<double> Strip::temperatures() const {
  const auto own = std::span(points_).subspan(width_, rows_ * width_);
  return {own.begin(), own.end()};
}

Solution solve_serially(const Problem& problem) {
  Strip plate(problem, 0, 1);
  int sweeps = 1;
  while (plate.sweep() > tolerance) ++sweeps;
  return {plate.temperatures(), sweeps};
}

Solution solve_with_messages(const Problem& problem) {
  using Row = std::vector<double>;
  drover::Team& team = drover::this_task::team();
  const int up = team.rank() - 1;
  const int down = team.rank() + 1;
  Strip strip(problem, team.rank(), team.size());
  Solution solution{.temperatures = {}, .sweeps = 1};
  while (team.all_reduce(strip.sweep(), std::ranges::max) > tolerance) {
    ++solution.sweeps;
    if (up >= 0) team.send(up, Row(strip.first().begin(), strip.first().end()));
    if (down < team.size()) team.send(down, Row(strip.last().begin(), strip.last().end()));
    if (up >= 0) std::ranges::copy(team.receive<Row>(up), strip.above().begin());
    if (down < team.size()) std::ranges::copy(team.receive<Row>(down), strip.below().begin());
  }
  for (const Row& part : team.gather(strip.temperatures())) {
    solution.temperatures.insert(solution.temperatures.end(), part.begin(), part.end());
  }
  return solution;
}

}  // namespace ensemble
