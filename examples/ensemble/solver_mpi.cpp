#include <drover/mpi.hpp>
#include <numeric>

#include "jacobi.hpp"

namespace ensemble {
namespace {

/// Every rank's numbers, one after the other, on rank 0.
std::vector<double> concatenate(const std::vector<double>& mine, int ranks, MPI_Comm comm) {
  const auto count = static_cast<int>(mine.size());
  std::vector<int> counts(ranks);
  MPI_Gather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, 0, comm);
  std::vector<int> starts(ranks);
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
  std::vector<double> all(starts.back() + counts.back());
  MPI_Gatherv(mine.data(), count, MPI_DOUBLE, all.data(), counts.data(), starts.data(), MPI_DOUBLE, 0, comm);
  return all;
}

/// An ordinary MPI solver, which knows nothing of drover.
Solution solve(const Problem& problem, MPI_Comm comm) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &ranks);
  const int up = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int down = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
  const auto shift = [&](std::span<double> row, int to, std::span<double> copy, int from) {
    MPI_Sendrecv(row.data(), problem.size, MPI_DOUBLE, to, 0, copy.data(), problem.size, MPI_DOUBLE, from, 0,
                 comm, MPI_STATUS_IGNORE);
  };
  Strip strip(problem, rank, ranks);
  for (int sweeps = 1;; ++sweeps) {
    double change = strip.sweep();
    MPI_Allreduce(MPI_IN_PLACE, &change, 1, MPI_DOUBLE, MPI_MAX, comm);
    if (change <= tolerance) return {concatenate(strip.temperatures(), ranks, comm), sweeps};
    shift(strip.first(), up, strip.below(), down);
    shift(strip.last(), down, strip.above(), up);
  }
}

}  // namespace

Solution solve_on_team(const Problem& problem) {
  if (!drover::launched()) return solve_with_messages(problem);
  return solve(problem, drover::mpi::comm(drover::this_task::team()));
}

}  // namespace ensemble
