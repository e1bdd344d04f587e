#pragma once

#include <string>

namespace drover {

/// Where a worker is.
struct WorkerInfo {
  int id = 0;    ///< From 0 to `pool.workers() - 1`, in order of rank.
  int rank = 0;  ///< Its process. Without a launcher, 0.
  std::string host;

  friend bool operator==(const WorkerInfo&, const WorkerInfo&) = default;
};

/// A rank that has died, in a job that goes on without it.
struct LostRank {
  int rank = 0;
  std::string host;

  friend bool operator==(const LostRank&, const LostRank&) = default;
};

}  // namespace drover
