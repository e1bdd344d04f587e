// Linking drover::drover is enough to get mpi.h and the MPI library.
#include <drover/drover.hpp>
#include <drover/mpi.hpp>

#include <iostream>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int status = 0;
  {
    drover::mpi::Session session(MPI_COMM_WORLD, drover::Config{});
    status = session.run(
        [](drover::Pool& pool) { std::cout << pool.submit([](int n) { return 2 * n; }, 21).get() << '\n'; });
  }
  MPI_Finalize();
  return status;
}
