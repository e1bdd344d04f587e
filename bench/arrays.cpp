// Rank 0 uses an array that rank 1 owns. Run it on 2 ranks: on one host the baseline is memcpy, and on two
// it is MPI_Send.

#include <drover/mpi.hpp>

#include <unistd.h>

#include <array>
#include <cstring>
#include <stdexcept>

#include "bench/report.hpp"

namespace {

constexpr std::size_t chunks = 32;
constexpr std::size_t chunk_size = (std::size_t{1} << 20U) / sizeof(double);
constexpr int passes = 4;
constexpr int rounds = 9;

/// The time of `action(chunk)` for each chunk, a few times over.
template <class Action>
double time_chunks(Action action) {
  return bench::seconds([&] {
    for (std::size_t i = 0; i < passes * chunks; ++i) action(i % chunks);
  });
}

/// The same transfers as a program without drover makes them.
class Baseline {
 public:
  Baseline(int rank, bool same_host) : rank_(rank), same_host_(same_host) {}

  /// Collective.
  double time(bool put, std::vector<double>& buffer) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (same_host_ && rank_ != 0) return 0;
    const double seconds =
        time_chunks([&](std::size_t chunk) { move(put, &all_[chunk * chunk_size], buffer.data()); });
    // A send may return before its data has arrived.
    return same_host_ ? seconds : seconds + bench::seconds([] { MPI_Barrier(MPI_COMM_WORLD); });
  }

 private:
  void move(bool put, double* chunk, double* buffer) const {
    double* mine = rank_ == 0 ? buffer : chunk;
    if (same_host_) {
      std::memcpy(put ? chunk : buffer, put ? buffer : chunk, chunk_size * sizeof(double));
      asm volatile("" ::: "memory");
    } else if (put == (rank_ == 0)) {
      MPI_Send(mine, chunk_size, MPI_DOUBLE, 1 - rank_, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(mine, chunk_size, MPI_DOUBLE, 1 - rank_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }

  int rank_;
  bool same_host_;
  std::vector<double> all_ = std::vector<double>(chunks * chunk_size, 1.0);
};

/// Keeps its rank's core busy, with no call into drover or MPI but a look at the flag.
void compute_without_pause(const drover::Array<int>& started) {
  started.put(0, std::array{1});
  while (!drover::this_task::stop_requested()) {
  }
}

void accumulate_to_busy_owner(drover::Pool& pool, const std::string& where) {
  const auto sum = pool.array<double>(1, 1000, {.owner = 1});
  const auto started = pool.array<int>(1, 1);
  const auto owner = pool.submit(compute_without_pause, started);
  while (!started.written(0)) owner.wait_for(std::chrono::milliseconds(10));
  const std::vector<double> ones(sum.chunk_size(), 1.0);
  const double seconds = bench::seconds([&] {
    for (int i = 0; i < 100; ++i) sum.accumulate(0, ones);
  });
  owner.cancel();
  if (sum.get(0).back() != 100) throw std::runtime_error("an accumulate was lost");
  bench::report("100 accumulates to a busy owner " + where, seconds, "s", bench::at_most(1));
}

int measure(int rank) {
  drover::mpi::Session session(MPI_COMM_WORLD, {.threads = 1, .root_works = false});
  drover::Array<double> array;
  int same_host = 0;
  int status = session.run([&](drover::Pool& pool) {
    array = pool.array<double>(chunks, chunk_size, {.owner = 1});
    std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
    gethostname(host.data(), host.size() - 1);
    same_host = pool.worker(0).host == host.data() ? 1 : 0;
  });
  MPI_Bcast(&same_host, 1, MPI_INT, 0, MPI_COMM_WORLD);
  const std::string where = same_host != 0 ? "within a host" : "between hosts";

  Baseline baseline(rank, same_host != 0);
  std::vector<double> buffer(chunk_size, 2.0);
  for (const bool put : {true, false}) {
    const auto ours = [&] {
      double seconds = 0;
      status |= session.run([&](drover::Pool& /*pool*/) {
        seconds = time_chunks([&](std::size_t i) { put ? array.put(i, buffer) : array.get(i, buffer); });
      });
      return seconds;
    };
    const bench::Medians times = bench::alternate(rounds, ours, [&] { return baseline.time(put, buffer); });
    if (rank != 0) continue;
    constexpr double gigabytes = passes * chunks * chunk_size * sizeof(double) / 1e9;
    bench::report(
        fmt::format("{} of 1 MB chunks {}", put ? "put" : "get", where), times.baseline / times.ours,
        same_host != 0 ? "x memcpy" : "x MPI_Send", bench::at_least(0.7),
        fmt::format("{:.2f} against {:.2f} GB/s", gigabytes / times.ours, gigabytes / times.baseline));
  }
  return status | session.run([&](drover::Pool& pool) { accumulate_to_busy_owner(pool, where); });
}

}  // namespace

int main() {
  int level = 0;
  int rank = 0;
  int ranks = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks != 2 && rank == 0) fmt::print(stderr, "bench-arrays needs 2 ranks\n");
  const int status = ranks == 2 ? measure(rank) : 2;
  MPI_Finalize();
  return status;
}
