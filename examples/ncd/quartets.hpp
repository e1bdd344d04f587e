#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "matrix.hpp"
#include "tree.hpp"

namespace ncd {

/// Shifts and scales the distances to lie from 0 to 1, with 0 on the diagonal. That changes no S(T), and
/// makes rounding errors independent of the unit.
Matrix normalised(Matrix matrix);

/// Sums over quartets of their cheapest and dearest pairings: m and M.
struct CostRange {
  double least = 0;
  double most = 0;

  /// Whether all trees cost the same, but for rounding.
  [[nodiscard]] bool is_flat() const noexcept { return most - least <= 1e-9 * most; }

  /// S(T) for a tree of this cost. It is 1 if the range is flat, since no tree is better.
  [[nodiscard]] double score(double cost) const noexcept;
};

/// The range over the quartets whose first leaf is `first`. Takes O(n^3).
CostRange cost_range_from(std::size_t first, const Matrix& matrix);

/// A tree with the sums that give its cost C_T, and the gain of any regraft, without visiting quartets.
class PricedTree {
 public:
  struct Regraft {
    Port target = 0;
    double gain = 0;  ///< By how much the cost falls.
  };

  /// Takes O(n^2). `matrix` has a zero diagonal and must outlive this object.
  PricedTree(const Matrix& matrix, Tree tree);

  [[nodiscard]] const Tree& tree() const noexcept { return tree_; }

  /// Takes O(n).
  [[nodiscard]] double cost() const;

  /// The best of all regrafts of an inner port, or a gain of 0 if none helps. Takes O(n).
  Regraft best_regraft(Port stem);

  /// These take O(n^2).
  void regraft(Port stem, Port target);
  void reset(Tree tree);

 private:
  struct Side {
    double leaves = 0;
    double cut = 0;  ///< The sum of the distances from its leaves to all others.
  };

  void measure();
  [[nodiscard]] std::span<const double> reach(Port port) const;
  [[nodiscard]] double across(Port port) const;

  const Matrix* matrix_;
  Tree tree_;
  std::vector<double> totals_;  // For each leaf, the sum of its distances.
  std::vector<Side> sides_;     // For each port.
  std::vector<bool> away_;      // For each port, whether its side lacks leaf 0.
  std::vector<double>
      reach_;  // For each inner node, the distances from its side away from leaf 0 to each leaf.

  // Working space of best_regraft.
  std::vector<Port> queue_;
  std::vector<double> to_moved_;
  std::vector<double> gains_;
};

}  // namespace ncd
