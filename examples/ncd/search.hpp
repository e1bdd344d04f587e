#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

#include "matrix.hpp"
#include "tree.hpp"

namespace ncd {

struct Candidate {
  Tree tree;
  double cost = 0;
};

/// Any tree on that many leaves, 3 or more, with equal chance.
Tree random_tree(std::size_t leaves, std::mt19937_64& random);

/// One search for a cheap tree on a normalised matrix, from a random start. The result depends on the
/// arguments alone, never on the clock.
Candidate search(std::uint32_t number, const Matrix& matrix, std::uint64_t seed);

}  // namespace ncd
