// A session on five ranks. One dies inside a team that uses MPI, and another between two runs.

#include <drover/mpi.hpp>

#include <csignal>
#include <iostream>

namespace {

/// Each member waits inside MPI for the one before it, so only one of them waits for the member that dies.
int pass_around() {
  drover::Team& team = drover::this_task::team();
  MPI_Comm comm = drover::mpi::comm(team);
  team.barrier();
  if (drover::this_task::worker().rank == 1) std::raise(SIGKILL);
  int count = 0;
  const int next = (team.rank() + 1) % team.size();
  if (team.rank() == 0) MPI_Send(&count, 1, MPI_INT, next, 0, comm);
  MPI_Recv(&count, 1, MPI_INT, (team.rank() + team.size() - 1) % team.size(), 0, comm, MPI_STATUS_IGNORE);
  ++count;
  if (team.rank() != 0) MPI_Send(&count, 1, MPI_INT, next, 0, comm);
  return count;
}

}  // namespace

int main() {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  {
    drover::mpi::Session session(MPI_COMM_WORLD);
    const int first = session.run([](drover::Pool& pool) {
      pool.on_lost([](const drover::LostRank& lost) { std::cout << "first run lost " << lost.rank << '\n'; });
      const drover::Failure failure = pool.submit({.team = 5}, pass_around).error().kind();
      std::cerr << pool.submit({.team = 4}, pass_around).error().what() << '\n';
      const int count =
          pool.submit({.team = 4}, [] { return drover::this_task::team().all_reduce(1, std::plus<>()); })
              .get();
      std::cout << "team " << to_string(failure) << ", next team " << count << '\n';
    });
    if (drover::process_rank() == 2) std::raise(SIGKILL);
    const int second = session.run([](drover::Pool& pool) {
      int losses = 0;
      pool.on_lost([&](const drover::LostRank& lost) {
        std::cout << "second run lost " << lost.rank << '\n';
        ++losses;
      });
      while (losses < 2) pool.submit([] {}).get();
      for (const int rank : pool.everywhere([] { return drover::this_task::worker().rank; }))
        std::cout << "alive " << rank << '\n';
    });
    if (session.is_root()) std::cout << "statuses " << first << ' ' << second << '\n';
  }
  MPI_Finalize();
}
