#include "quartets.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace ncd {

Matrix normalised(Matrix matrix) {
  const double any = matrix.at(0, 1);
  for (std::size_t leaf = 0; leaf < matrix.size(); ++leaf) matrix.set(leaf, leaf, any);
  const auto [low, high] = std::ranges::minmax(matrix.cells);
  for (double& cell : matrix.cells) cell = high > low ? (cell - low) / (high - low) : 0;
  for (std::size_t leaf = 0; leaf < matrix.size(); ++leaf) matrix.set(leaf, leaf, 0);
  return matrix;
}

double CostRange::score(double cost) const noexcept {
  return is_flat() ? 1 : std::clamp((most - cost) / (most - least), 0.0, 1.0);
}

CostRange cost_range_from(std::size_t first, const Matrix& matrix) {
  const std::size_t size = matrix.size();
  const std::span<const double> from_u = matrix.row(first);
  CostRange range;
  for (std::size_t v = first + 1; v < size; ++v) {
    const std::span<const double> from_v = matrix.row(v);
    for (std::size_t w = v + 1; w < size; ++w) {
      const std::span<const double> from_w = matrix.row(w);
      CostRange part;
      for (std::size_t x = w + 1; x < size; ++x) {
        const double uv_wx = from_u[v] + from_w[x];
        const double uw_vx = from_u[w] + from_v[x];
        const double ux_vw = from_u[x] + from_v[w];
        part.least += std::min(std::min(uv_wx, uw_vx), ux_vw);
        part.most += std::max(std::max(uv_wx, uw_vx), ux_vw);
      }
      range.least += part.least;
      range.most += part.most;
    }
  }
  return range;
}

PricedTree::PricedTree(const Matrix& matrix, Tree tree)
    : matrix_(&matrix),
      tree_(std::move(tree)),
      sides_(tree_.mate.size()),
      away_(tree_.mate.size()),
      reach_((matrix.size() - 2) * matrix.size()),
      to_moved_(tree_.mate.size()),
      gains_(tree_.mate.size()) {
  for (std::size_t leaf = 0; leaf < matrix.size(); ++leaf) {
    const std::span<const double> row = matrix.row(leaf);
    totals_.push_back(std::accumulate(row.begin(), row.end(), 0.0));
  }
  measure();
}

void PricedTree::regraft(Port stem, Port target) {
  tree_.regraft(stem, target);
  measure();
}

void PricedTree::reset(Tree tree) {
  tree_ = std::move(tree);
  measure();
}

// For each leaf, the sum of its distances to the side of a port that faces away from leaf 0.
std::span<const double> PricedTree::reach(Port port) const {
  if (tree_.is_leaf(port)) return matrix_->row(port);
  return std::span(reach_).subspan((tree_.node(port) - tree_.leaves) * tree_.leaves, tree_.leaves);
}

// The sum of the distances between the two branches of an inner port.
double PricedTree::across(Port port) const {
  const auto [left, right] = tree_.branches(port);
  return (sides_[left].cut + sides_[right].cut - sides_[port].cut) / 2;
}

void PricedTree::measure() {
  const std::vector<Port> order = tree_.walk(tree_.mate[0]);
  std::vector<Port> seen;  // Leaves. When a port's turn comes, those of its side are the last.
  seen.reserve(tree_.leaves);
  for (std::size_t index = order.size(); index-- > 0;) {
    const Port port = order[index];
    if (tree_.is_leaf(port)) {
      seen.push_back(port);
      sides_[port] = {1, totals_[port]};
    } else {
      const auto [left, right] = tree_.branches(port);
      const std::span<const double> from_left = reach(left);
      const std::size_t row = (tree_.node(port) - tree_.leaves) * tree_.leaves;
      std::ranges::transform(from_left, reach(right), &reach_[row], std::plus());
      double between = 0;
      for (const Port leaf : std::span(seen).last(static_cast<std::size_t>(sides_[right].leaves))) {
        between += from_left[leaf];
      }
      sides_[port] = {sides_[left].leaves + sides_[right].leaves,
                      sides_[left].cut + sides_[right].cut - 2 * between};
    }
    const Port back = tree_.mate[port];
    sides_[back] = {static_cast<double>(tree_.leaves) - sides_[port].leaves, sides_[port].cut};
    away_[port] = true;
    away_[back] = false;
  }
}

// The tree shows uv|wx when u and v lie in the two branches of some port, and w and x both lie behind it.
// Exactly one port does that for the pair uv, and one for wx.
double PricedTree::cost() const {
  double cost = 0;
  for (Port port = tree_.leaves; port < tree_.mate.size(); ++port) {
    const double behind = sides_[tree_.mate[port]].leaves;
    cost += across(port) * behind * (behind - 1) / 2;
  }
  return cost;
}

// The moved side S passes one node at a time. With X behind it and the branches Y and Z ahead, entering Y
// turns the quartets that have a leaf in each of the four from SX|YZ into SY|XZ, and changes no other.
PricedTree::Regraft PricedTree::best_regraft(Port stem) {
  const Port moved_port = tree_.mate[stem];
  const Side moved = sides_[moved_port];
  const bool away = away_[moved_port];
  const std::span<const double> stored = reach(away ? moved_port : stem);

  queue_.assign(1, stem);
  for (std::size_t index = 0; index < queue_.size(); ++index) {
    for (const Port branch : tree_.branches(queue_[index])) {
      if (tree_.is_leaf(branch)) {
        to_moved_[branch] = away ? stored[branch] : totals_[branch] - stored[branch];
      } else {
        queue_.push_back(branch);
      }
    }
  }
  for (std::size_t index = queue_.size(); index-- > 0;) {
    const auto [left, right] = tree_.branches(queue_[index]);
    to_moved_[queue_[index]] = to_moved_[left] + to_moved_[right];
  }

  Regraft best;
  for (const Port branch : tree_.branches(stem)) gains_[branch] = 0;
  for (const Port port : std::span(queue_).subspan(1)) {
    const auto [left, right] = tree_.branches(port);
    const double behind = sides_[stem].leaves - sides_[port].leaves;
    const double y_to_z = across(port);
    const double before = (moved.cut - to_moved_[port]) * sides_[left].leaves * sides_[right].leaves +
                          y_to_z * moved.leaves * behind;
    for (const auto& [y, z] : {std::pair(left, right), std::pair(right, left)}) {
      const double x_to_z = sides_[z].cut - y_to_z - to_moved_[z];
      const double after =
          to_moved_[y] * behind * sides_[z].leaves + x_to_z * moved.leaves * sides_[y].leaves;
      gains_[y] = gains_[port] + before - after;
      if (gains_[y] > best.gain) best = {y, gains_[y]};
    }
  }
  return best;
}

}  // namespace ncd
