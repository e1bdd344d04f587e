// 100,000 tasks of 1 µs with eight of 200 ms among them, on four workers, beside a farm that never batches.

#include <drover/drover.hpp>

#include <atomic>
#include <random>
#include <thread>

#include "bench/report.hpp"

namespace {

using namespace std::chrono_literals;

constexpr int task_count = 100'000;
constexpr int long_count = 8;
constexpr std::chrono::duration<double> long_task = 200ms;

/// The long tasks sleep, so that four workers need not have four cores.
bool task(bool is_long) {
  if (is_long) std::this_thread::sleep_for(long_task);
  for (const auto end = std::chrono::steady_clock::now() + 1us; std::chrono::steady_clock::now() < end;) {
  }
  return is_long;
}

/// The best that such a farm can do: each worker takes the next task, with no message at all.
void never_batching(const std::vector<bool>& tasks, int workers) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> threads(workers);
  for (auto& thread : threads) {
    thread = std::jthread([&] {
      for (std::size_t i = next++; i < tasks.size(); i = next++) task(tasks[i]);
    });
  }
}

std::vector<std::vector<bool>> placements() {
  std::vector<std::vector<bool>> all;
  for (const int first : {0, task_count / 2, task_count - long_count}) {
    std::fill_n(all.emplace_back(task_count).begin() + first, long_count, true);
  }
  all.push_back(all.front());
  std::shuffle(all.back().begin(), all.back().end(), std::mt19937(1));
  return all;
}

}  // namespace

int main() {
  return drover::run([](drover::Pool& pool) {
    double map_lag = -1;
    double submit_lag = -1;
    for (const std::vector<bool>& tasks : placements()) {
      const double baseline = bench::seconds([&] { never_batching(tasks, pool.workers()); });
      map_lag = std::max(map_lag, bench::seconds([&] { return pool.map(task, tasks).collect(); }) - baseline);
      const double submitted = bench::seconds([&] {
        for (const bool is_long : tasks) pool.submit(task, is_long);
        pool.wait_all();
      });
      submit_lag = std::max(submit_lag, submitted - baseline);
    }
    const char* engine = drover::launched() ? "ranks" : "threads";
    for (const auto& [call, lag] : {std::pair("map", map_lag), std::pair("submit", submit_lag)}) {
      bench::report(fmt::format("stragglers in a {}, {}: lag", call, engine), lag / long_task.count(),
                    "long tasks", bench::at_most(1), "the worst of: first, middle, last, scattered");
    }
  });
}
