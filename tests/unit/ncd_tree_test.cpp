#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "examples/ncd/drawing.hpp"
#include "examples/ncd/quartets.hpp"
#include "examples/ncd/search.hpp"

namespace ncd {
namespace {

Matrix zero_matrix(std::size_t size) {
  return {std::vector<std::string>(size), std::vector<double>(size * size)};
}

Matrix random_matrix(std::size_t size, std::mt19937_64& random) {
  Matrix matrix = zero_matrix(size);
  for (std::size_t row = 0; row < size; ++row) {
    for (std::size_t column = 0; column < row; ++column) {
      matrix.set(row, column, std::uniform_real_distribution()(random));
    }
  }
  return matrix;
}

/// The number of edges between every two leaves.
Matrix path_lengths(const Tree& tree) {
  Matrix lengths = zero_matrix(tree.leaves);
  for (Port leaf = 0; leaf < tree.leaves; ++leaf) {
    std::vector<double> depth(tree.mate.size(), 1);
    for (const Port port : tree.walk(tree.mate[leaf])) {
      if (tree.is_leaf(port)) {
        lengths.set(leaf, port, depth[port]);
      } else {
        for (const Port branch : tree.branches(port)) depth[branch] = depth[port] + 1;
      }
    }
  }
  return lengths;
}

struct ByDefinition {
  double cost = 0;
  CostRange range;
};

/// Visits every quartet. The pairing that a tree shows is the one whose two paths are shortest.
ByDefinition by_definition(const Matrix& matrix, const Tree& tree) {
  const Matrix paths = path_lengths(tree);
  ByDefinition sums;
  for (std::size_t u = 0; u < tree.leaves; ++u) {
    for (std::size_t v = 0; v < u; ++v) {
      for (std::size_t w = 0; w < v; ++w) {
        for (std::size_t x = 0; x < w; ++x) {
          const auto pairings = [=](const Matrix& d) {
            return std::array{d.at(u, v) + d.at(w, x), d.at(u, w) + d.at(v, x), d.at(u, x) + d.at(v, w)};
          };
          const std::array costs = pairings(matrix);
          const std::array lengths = pairings(paths);
          sums.cost +=
              costs.at(static_cast<std::size_t>(std::ranges::min_element(lengths) - lengths.begin()));
          sums.range.least += std::ranges::min(costs);
          sums.range.most += std::ranges::max(costs);
        }
      }
    }
  }
  return sums;
}

CostRange whole_range(const Matrix& matrix) {
  CostRange range;
  for (std::size_t first = 0; first < matrix.size(); ++first) {
    const CostRange part = cost_range_from(first, matrix);
    range = {range.least + part.least, range.most + part.most};
  }
  return range;
}

TEST(NcdQuartets, TheFastScoreEqualsTheDefinitionOnTheOriginalDistances) {
  std::mt19937_64 random(1);
  for (std::size_t size = 4; size <= 24; ++size) {
    Matrix matrix = random_matrix(size, random);
    const Tree tree = random_tree(size, random);
    EXPECT_NEAR(PricedTree(matrix, tree).cost(), by_definition(matrix, tree).cost, 1e-8) << size;

    for (double& cell : matrix.cells) cell = 7 * cell - 3;
    const auto [cost, range] = by_definition(matrix, tree);
    const Matrix unit = normalised(matrix);
    EXPECT_NEAR(whole_range(unit).score(PricedTree(unit, tree).cost()),
                (range.most - cost) / (range.most - range.least), 1e-10)
        << size;
  }
}

TEST(NcdQuartets, TheBestRegraftIsTheOneThatTryingThemAllFinds) {
  std::mt19937_64 random(2);
  for (std::size_t size = 4; size <= 10; ++size) {
    const Matrix matrix = random_matrix(size, random);
    const Tree tree = random_tree(size, random);
    PricedTree priced(matrix, tree);
    const auto gain_of = [&](Port stem, Port target) {
      Tree moved = tree;
      moved.regraft(stem, target);
      return by_definition(matrix, tree).cost - by_definition(matrix, moved).cost;
    };
    for (Port stem = size; stem < tree.mate.size(); ++stem) {
      const auto [left, right] = tree.branches(stem);
      double most = 0;
      for (const Port target : tree.walk(stem)) {
        if (target != stem && target != left && target != right) most = std::max(most, gain_of(stem, target));
      }
      const PricedTree::Regraft best = priced.best_regraft(stem);
      EXPECT_NEAR(best.gain, most, 1e-9);
      EXPECT_NEAR(best.gain > 0 ? gain_of(stem, best.target) : 0, most, 1e-9);
    }
  }
}

TEST(NcdQuartets, DistancesThatFavourNoTreeScoreOne) {
  Matrix equal = zero_matrix(6);
  Matrix star = zero_matrix(6);
  for (std::size_t row = 0; row < 6; ++row) {
    for (std::size_t column = 0; column < row; ++column) {
      equal.set(row, column, 0.3);
      star.set(row, column, 0.1 * static_cast<double>(row) + 0.1 * static_cast<double>(column));
    }
  }
  for (const Matrix& matrix : {normalised(equal), normalised(star)}) {
    EXPECT_TRUE(whole_range(matrix).is_flat());
    EXPECT_EQ(whole_range(matrix).score(search(0, matrix, 0).cost), 1);
  }
}

TEST(NcdSearch, ItRecoversATreeFromItsPathLengths) {
  std::mt19937_64 random(3);
  for (const std::size_t size : {4U, 5U, 12U, 30U}) {
    const Matrix lengths = path_lengths(random_tree(size, random));
    EXPECT_EQ(path_lengths(search(0, normalised(lengths), size).tree).cells, lengths.cells) << size;
  }
}

TEST(NcdSearch, ItsSeedAndNumberDecideTheResult) {
  std::mt19937_64 random(4);
  const Matrix matrix = random_matrix(12, random);
  const std::vector<Port> found = search(1, matrix, 5).tree.mate;
  EXPECT_EQ(search(1, matrix, 5).tree.mate, found);
  EXPECT_NE(search(2, matrix, 5).tree.mate, found);
  EXPECT_NE(search(1, matrix, 5 + (std::uint64_t{1} << 32U)).tree.mate, found);
}

TEST(NcdDrawing, EachOfThe105TreesOnSixLeavesIsWrittenInOneWay) {
  std::mt19937_64 random(5);
  std::set<std::string> written;
  for (int round = 0; round < 2000; ++round) {
    Tree tree = random_tree(6, random);
    // A regraft gives other numbers to the inner nodes of the same tree.
    const Port stem = tree.mate[random() % 6];
    const Port target = tree.walk(stem).back();
    if (const auto [left, right] = tree.branches(stem); target != left && target != right) {
      tree.regraft(stem, target);
    }
    written.insert(to_newick(tree, {"a", "b", "c", "d", "e", "f"}));
  }
  EXPECT_EQ(written.size(), 105);
}

Tree five_leaves() {
  Tree tree = Tree::seedling(5);
  tree.attach(3, 0);
  tree.attach(4, 2);
  return tree;
}

TEST(NcdDrawing, TextHasALineForEachLeaf) {
  EXPECT_EQ(to_text(five_leaves(), {"a", "b", "c", "d", "e"}),
            "┬─┬─ a\n"
            "│ └─ d\n"
            "├─ b\n"
            "└─┬─ c\n"
            "  └─ e\n");
}

TEST(NcdDrawing, NewickQuotesWhatItWouldMisread) {
  EXPECT_EQ(to_newick(five_leaves(), {"GPL-3.txt", "it's", "a_b", "f(x), [y]", "a b:1;"}),
            "((GPL-3.txt,'f(x), [y]'),'it''s',('a_b','a b:1;'));\n");
}

TEST(NcdDrawing, DotEscapesWhatGraphvizWouldExpand) {
  EXPECT_EQ(to_dot(five_leaves(), {"a\"]", "b\\N", "c&lt;", "d", "e"}), R"(graph tree {
  node [shape=point];
  n0 -- n1;
  n2 [shape=plaintext, label="a\"]"];
  n1 -- n2;
  n3 [shape=plaintext, label="d"];
  n1 -- n3;
  n4 [shape=plaintext, label="b\\N"];
  n0 -- n4;
  n0 -- n5;
  n6 [shape=plaintext, label="c&amp;lt;"];
  n5 -- n6;
  n7 [shape=plaintext, label="e"];
  n5 -- n7;
}
)");
}

}  // namespace
}  // namespace ncd
