#pragma once

#include <cstdint>
#include <vector>

#include "files.hpp"
#include "matrix.hpp"
#include "quartets.hpp"
#include "search.hpp"

namespace drover {
class Pool;
}

// The two jobs that run on the workers.
namespace ncd {

/// The normalised compression distance of every pair of files, which are sorted by name.
Matrix distance_matrix(drover::Pool& pool, const std::vector<File>& files);

struct SearchOptions {
  std::uint64_t seed = 0;
  std::uint32_t searches = 32;
};

struct Fit {
  Candidate best;
  CostRange range;
};

/// The cheapest tree that independent searches find. It is the same on any number of workers.
/// Throws unless the matrix has from `min_leaves` to `max_leaves` rows.
Fit fit_tree(drover::Pool& pool, const Matrix& matrix, const SearchOptions& options);

}  // namespace ncd
