// Teams that use MPI and go wrong. The argument says how.

#include <drover/mpi.hpp>
#include <iostream>
#include <string_view>

namespace {

namespace this_task = drover::this_task;

/// Member 0 waits inside MPI for member 1, which throws instead.
void strand_a_member() {
  drover::Team& team = this_task::team();
  MPI_Comm comm = drover::mpi::comm(team);
  if (team.rank() == 1) throw std::runtime_error("the matrix is singular");
  MPI_Barrier(comm);
}

int after_a_plain_init() {
  drover::mpi::Session session(MPI_COMM_WORLD);
  return session.run([](drover::Pool& pool) {
    const auto task = [] {
      drover::Team& team = this_task::team();
      const std::vector<int> sums = team.all_reduce(std::vector(100'000, 21), std::plus<>());
      if (team.rank() == 0) std::cout << "sum " << sums.back() << std::endl;
      team.barrier();
      static_cast<void>(drover::mpi::comm(team));
    };
    pool.submit({.team = 2}, task).get();
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "plain-init") {
    MPI_Init(&argc, &argv);
    const int status = after_a_plain_init();
    MPI_Finalize();
    return status;
  }
  return drover::run(
      [](drover::Pool& pool) { pool.submit({.name = "solve", .team = 2}, strand_a_member).get(); });
}
