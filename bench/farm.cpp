// Measures one case of the farm and prints one number. scripts/bench runs it in turn with its baseline.

#include <drover/drover.hpp>

#include <map>
#include <numeric>
#include <thread>

#include "bench/report.hpp"
#include "bench/task.hpp"

namespace {

using bench::check_sum;
using bench::peak_megabytes;
using drover::Pool;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

const auto empty = [](long i) { return i; };

void compute_for(std::chrono::nanoseconds time) {
  for (const auto end = Clock::now() + time; Clock::now() < end;) {
  }
}

double map_items(Pool& pool, long count) {
  long sum = 0;
  const double time = bench::seconds([&] {
    for (const long result : pool.map(empty, std::views::iota(0L, count))) sum += result;
  });
  check_sum(sum, count);
  return time / static_cast<double>(count);
}

double submit_tasks(Pool& pool, long count) {
  long sum = 0;
  const double time = bench::seconds([&] {
    std::vector<drover::Future<long>> futures;
    futures.reserve(count);
    for (long i = 0; i < count; ++i) futures.push_back(pool.submit(empty, i));
    for (const auto& future : futures) sum += future.get();
  });
  check_sum(sum, count);
  return time / static_cast<double>(count);
}

/// The same in bursts, as a program submits them that does something with its results.
double submit_bursts(Pool& pool, long count) {
  constexpr long burst = 100'000;
  std::vector<double> times(count / burst);
  for (double& time : times) time = submit_tasks(pool, burst);
  return std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
}

double round_trips(Pool& pool, long count) {
  long sum = 0;
  const double time = bench::seconds([&] {
    for (long i = 0; i < count; ++i) sum += pool.submit(empty, i).get();
  });
  check_sum(sum, count);
  return time / static_cast<double>(count);
}

/// The peak memory of the hungriest process after a map, in megabytes.
double map_memory(Pool& pool, long count) {
  map_items(pool, count);
  return std::max(std::ranges::max(pool.everywhere(peak_megabytes)), peak_megabytes());
}

/// The seconds to submit tasks while the only worker is held up, so that all are pending, and to run them.
double pending_time(Pool& pool, long count) {
  const auto obstacle = pool.submit([] {
    while (!drover::this_task::stop_requested()) std::this_thread::sleep_for(1ms);
  });
  static_cast<void>(obstacle.worker());
  long sum = 0;
  const double time = bench::seconds([&] {
    std::vector<drover::Future<long>> futures;
    futures.reserve(count);
    for (long i = 0; i < count; ++i) futures.push_back(pool.submit(empty, i));
    if (std::cmp_less(pool.outstanding(), count + 1)) throw std::runtime_error("some tasks were not pending");
    obstacle.cancel();
    for (const auto& future : futures) sum += future.get();
  });
  check_sum(sum, count);
  return time;
}

/// How far each of those tasks raises the root's peak memory.
double pending_bytes(Pool& pool, long count) {
  const double before = peak_megabytes();
  pending_time(pool, count);
  return (peak_megabytes() - before) * 1e6 / static_cast<double>(count);
}

using Words = std::vector<long>;

/// The median seconds of a task that takes so many bytes.
double argument_time(Pool& pool, long bytes) {
  const Words words(bytes / 8, 1);
  const auto ends = [](const Words& given) { return given.front() + given.back(); };
  std::vector<double> times(7);
  for (double& time : times) {
    time = bench::seconds([&] {
      if (pool.submit(ends, words).get() != 2) throw std::runtime_error("the argument is wrong");
    });
  }
  return bench::median(times);
}

/// The same for a task that returns them. The only worker makes them beforehand, as MPI_Send's caller does.
double result_time(Pool& pool, long bytes) {
  const auto stock = pool.local([] { return Words(); });
  std::vector<double> times(7);
  for (double& time : times) {
    pool.submit([](Words& words, long count) { words.assign(count, 1); }, stock, bytes / 8).get();
    drover::Future<Words> result;
    time = bench::seconds([&] {
      result = pool.submit([](Words& words) { return std::move(words); }, stock);
      result.get();
    });
    if (std::ranges::count(result.get(), 1) != bytes / 8) throw std::runtime_error("the result is wrong");
  }
  return bench::median(times);
}

/// The largest share of a core that a process uses while one task sleeps.
double idle_share(Pool& pool, long seconds) {
  const auto used = [] { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; };
  std::vector<double> before = pool.everywhere(used);
  before.push_back(used());
  pool.submit([](long time) { std::this_thread::sleep_for(std::chrono::seconds(time)); }, seconds).get();
  std::vector<double> after = pool.everywhere(used);
  after.push_back(used());
  std::ranges::transform(after, before, after.begin(), std::minus<>());
  return std::ranges::max(after) / static_cast<double>(seconds);
}

double large_result(Pool& pool, long bytes) {
  const auto make = [](long count) {
    std::vector<std::uint64_t> words(count);
    std::iota(words.begin(), words.end(), 0);
    return words;
  };
  const long count = bytes / 8;
  const auto future = pool.submit(make, count);
  const double time = bench::seconds([&] { future.get(); });
  if (!std::ranges::equal(future.get(), std::views::iota(0UL, static_cast<unsigned long>(count)))) {
    throw std::runtime_error("the result did not arrive whole");
  }
  return time;
}

/// The efficiency of two columns of tasks, each of which takes the results of both in the row before.
double stencil(Pool& pool, long task_nanos) {
  constexpr int rows = 10'000;
  const auto cell = [](long left, long right, long nanos) {
    compute_for(std::chrono::nanoseconds(nanos));
    return std::max(left, right) + 1;
  };
  const double time = bench::seconds([&] {
    std::array row{pool.submit(empty, 0L), pool.submit(empty, 0L)};
    for (int i = 0; i < rows; ++i) {
      row = {pool.submit(cell, row[0], row[1], task_nanos), pool.submit(cell, row[0], row[1], task_nanos)};
    }
    if (row[0].get() + row[1].get() != 2L * rows) throw std::runtime_error("the stencil is wrong");
  });
  return rows * static_cast<double>(task_nanos) * 1e-9 / time;
}

/// How many times longer a chain of ten times the length takes.
double chain_growth(Pool& pool, long length) {
  const auto chain = [&](long links) {
    return bench::seconds([&] {
      auto link = pool.submit(empty, 0L);
      for (long i = 0; i < links; ++i) link = pool.submit([](long x) { return x + 1; }, link);
      if (link.get() != links) throw std::runtime_error("the chain is wrong");
    });
  };
  const double shorter = chain(length / 10);
  return chain(length) / shorter;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, double (*)(Pool&, long)> cases{
      {"map", map_items},           {"submit", submit_bursts},
      {"submit-all", submit_tasks}, {"round-trip", round_trips},
      {"memory", map_memory},       {"idle", idle_share},
      {"large", large_result},      {"stencil", stencil},
      {"pending", pending_time},    {"pending-bytes", pending_bytes},
      {"argument", argument_time},  {"result", result_time},
      {"chain", chain_growth},      {"nothing", [](Pool& /*pool*/, long /*size*/) { return 0.0; }}};
  if (argc != 3 || !cases.contains(argv[1])) {
    fmt::print(stderr, "Usage: bench-farm CASE SIZE. scripts/bench runs it.\n");
    return 2;
  }
  return drover::run([&](Pool& pool) { fmt::print("{}\n", cases.at(argv[1])(pool, std::stol(argv[2]))); });
}
