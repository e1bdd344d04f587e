// Prints the seconds that a task takes in the hand-written loop, after a plain MPI_Init as people write
// it. That thread level is the faster one, and a process can have only one, so this is a program of its own.

#include <cstdio>

#include "bench/hand_written.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  double guess = bench::hand_written_loop(2000);
  MPI_Bcast(&guess, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  const double seconds = bench::hand_written_loop(static_cast<long>(guess < 5e-6 ? 300'000 : 10'000));
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) std::printf("%g\n", seconds);
  MPI_Finalize();
}
