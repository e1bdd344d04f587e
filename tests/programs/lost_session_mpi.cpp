// A session on four ranks, of which one dies in the first run and another before the second.

#include <drover/mpi.hpp>

#include <csignal>
#include <iostream>

int main() {
  MPI_Init(nullptr, nullptr);
  {
    drover::mpi::Session session(MPI_COMM_WORLD);
    const int first = session.run([](drover::Pool& pool) {
      pool.on_lost([](const drover::LostRank& lost) { std::cout << "first run lost " << lost.rank << '\n'; });
      static_cast<void>(pool.submit({.worker = 1}, [] { std::raise(SIGKILL); }).ok());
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
