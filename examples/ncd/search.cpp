#include "search.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "quartets.hpp"

namespace ncd {
namespace {

/// The standard's distributions differ between libraries, and a seed must give the same tree with all.
std::size_t below(std::size_t bound, std::mt19937_64& random) { return random() % bound; }

/// Takes the best regraft of each port in turn, until none has one that helps.
void descend(PricedTree& priced) {
  const std::size_t leaves = priced.tree().leaves;
  const std::size_t stems = priced.tree().mate.size() - leaves;
  // Costs reach about n^4 / 12. A smaller gain than this may be rounding, and could lead round in a circle.
  const auto square = static_cast<double>(leaves * leaves);
  const double noise = 1e-14 * square * square;
  for (std::size_t turn = 0, idle = 0; idle < stems; ++turn, ++idle) {
    const Port stem = leaves + turn % stems;
    if (const PricedTree::Regraft best = priced.best_regraft(stem); best.gain > noise) {
      priced.regraft(stem, best.target);
      idle = 0;
    }
  }
}

Tree shaken(Tree tree, std::mt19937_64& random) {
  for (std::size_t moves = 2 + below(6, random); moves > 0; --moves) {
    const Port stem = tree.leaves + below(tree.mate.size() - tree.leaves, random);
    const std::vector<Port> targets = tree.walk(stem);
    const Port target = targets[below(targets.size(), random)];
    const auto [left, right] = tree.branches(stem);
    if (target != stem && target != left && target != right) tree.regraft(stem, target);
  }
  return tree;
}

/// A round takes a few times n^2 steps, so large trees get fewer.
std::size_t rounds_for(std::size_t leaves) { return std::min(leaves, 1 + 2'000'000 / (leaves * leaves)); }

}  // namespace

Tree random_tree(std::size_t leaves, std::mt19937_64& random) {
  Tree tree = Tree::seedling(leaves);
  for (std::size_t leaf = 3; leaf < leaves; ++leaf) {
    const std::vector<Port> edges = tree.walk(tree.mate[0]);
    tree.attach(leaf, edges[below(edges.size(), random)]);
  }
  return tree;
}

Candidate search(std::uint32_t number, const Matrix& matrix, std::uint64_t seed) {
  std::seed_seq sequence{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32U), number};
  std::mt19937_64 random(sequence);
  PricedTree priced(matrix, random_tree(matrix.size(), random));
  descend(priced);
  Candidate best{priced.tree(), priced.cost()};
  for (std::size_t round = rounds_for(matrix.size()); round > 0; --round) {
    priced.reset(shaken(best.tree, random));
    descend(priced);
    if (const double cost = priced.cost(); cost < best.cost) best = {priced.tree(), cost};
  }
  return best;
}

}  // namespace ncd
