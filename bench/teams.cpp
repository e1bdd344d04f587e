// Teams beside MPI's own calls, on 2 ranks.

#include <drover/mpi.hpp>

#include <ctime>
#include <functional>
#include <thread>
#include <utility>

#include "bench/hand_written.hpp"
#include "bench/report.hpp"

namespace {

using drover::Pool;
using drover::Team;
using namespace std::chrono_literals;

constexpr int rounds = 9;

/// The seconds that one of `count` calls takes, once both members are ready.
template <class Action>
double seconds_each(int count, Action action) {
  drover::this_task::team().barrier();
  const auto repeat = [&] {
    for (int i = 0; i < count; ++i) action();
  };
  return bench::seconds(repeat) / count;
}

/// A task that times a call of the team's and its counterpart in turn.
template <class Ours, class Baseline>
bench::Medians compare(int count, Ours ours, Baseline baseline) {
  return bench::alternate(
      rounds, [&] { return seconds_each(count, ours); }, [&] { return seconds_each(count, baseline); });
}

bench::Medians time_barrier() {
  Team& team = drover::this_task::team();
  MPI_Comm comm = drover::mpi::comm(team);
  return compare(
      20'000, [&] { team.barrier(); }, [&] { MPI_Barrier(comm); });
}

/// With `in_place`, both sides overwrite their input. Otherwise both keep it.
bench::Medians time_all_reduce(bool in_place) {
  constexpr int count = (1 << 20) / sizeof(double);
  Team& team = drover::this_task::team();
  MPI_Comm comm = drover::mpi::comm(team);
  const std::vector<double> input(count, 1);
  std::vector<double> ours = input;
  std::vector<double> theirs = input;
  // Sums in place double each time, and stay finite for this many.
  const bench::Medians medians = compare(
      100,
      [&] {
        ours = in_place ? team.all_reduce(std::move(ours), std::plus<>())
                        : team.all_reduce(input, std::plus<>());
      },
      [&] {
        MPI_Allreduce(in_place ? MPI_IN_PLACE : input.data(), theirs.data(), count, MPI_DOUBLE, MPI_SUM,
                      comm);
      });
  if (ours != theirs) throw std::runtime_error("the team's sums differ from MPI's");
  return medians;
}

/// The share of a core that member 1's whole process uses while it waits for member 0.
double time_waiting() {
  Team& team = drover::this_task::team();
  team.barrier();
  const std::clock_t start = std::clock();
  const double waited = bench::seconds([&] {
    if (team.rank() == 0) std::this_thread::sleep_for(1s);
    team.barrier();
  });
  return team.broadcast(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / waited, 1);
}

void report_ratio(std::string_view name, bench::Medians medians, std::string_view unit, double bound) {
  bench::report(name, medians.ours / medians.baseline, unit, bench::at_most(bound),
                fmt::format("{:.3g} us against {:.3g} us", medians.ours * 1e6, medians.baseline * 1e6));
}

void measure_collectives(Pool& pool) {
  const drover::TaskOptions pair{.team = 2};
  report_ratio("a team's barrier", pool.submit(pair, time_barrier).get(), "x MPI's", 2);
  report_ratio("all_reduce of 1 MB", pool.submit(pair, time_all_reduce, false).get(), "x MPI's", 2);
  report_ratio("all_reduce of 1 MB, in place", pool.submit(pair, time_all_reduce, true).get(), "x MPI's", 2);
  bench::report("a member that waits a second at a barrier", 100 * pool.submit(pair, time_waiting).get(),
                "% of a core", bench::at_most(2));
}

int measure() {
  drover::mpi::Session session(MPI_COMM_WORLD, {.threads = 1});
  int status = session.run(measure_collectives);
  const auto time_empty_teams = [&] {
    constexpr int count = 2000;
    double seconds = 0;
    status |= session.run([&](Pool& pool) {
      seconds = bench::seconds([&] {
        for (int i = 0; i < count; ++i) pool.submit({.team = 2}, [] {}).get();
      });
    });
    return seconds / count;
  };
  const bench::Medians medians =
      bench::alternate(rounds, time_empty_teams, [] { return bench::hand_written_loop(20'000); });
  if (status == 0 && session.is_root()) report_ratio("an empty team task of 2", medians, "round trips", 50);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  const int status = measure();
  MPI_Finalize();
  return status;
}
