#pragma once

// The baseline: the master-worker loop that people write by hand, on ranks 0 and 1.

#include <mpi.h>

namespace bench {

/// Collective. Runs `tasks` empty tasks, with one message out and one back for each, and returns the
/// seconds that one took.
inline double hand_written_loop(long tasks) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (long i = 0; i < tasks && rank < 2; ++i) {
    long value = i;
    if (rank == 0) MPI_Send(&value, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&value, 1, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(&value, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD);
  }
  return (MPI_Wtime() - start) / static_cast<double>(tasks);
}

}  // namespace bench
