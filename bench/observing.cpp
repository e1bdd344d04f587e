// For the group `report` of scripts/bench.
//   map COUNT      prints the seconds that a map of tasks of 1 us takes
//   trace FILE     writes the trace of a million commands, none of them short enough to be merged
//   joblog FILE    writes their joblog

#include <drover/drover.hpp>
#include <drover/trace.hpp>

#include <fmt/os.h>

#include <queue>
#include <random>

#include "bench/report.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int worker_count = 256;
constexpr int workers_on_host = 32;

std::string host_of(int worker) { return fmt::format("node{:02}", worker / workers_on_host); }

/// Passes each job of a made-up run to `take`.
template <class Take>
void make_up_run(Take take) {
  using Free = std::pair<std::chrono::nanoseconds, int>;
  std::priority_queue<Free, std::vector<Free>, std::greater<>> workers;
  for (int worker = 0; worker < worker_count; ++worker) workers.emplace(0ns, worker);
  std::mt19937_64 random(1);
  std::lognormal_distribution<double> seconds(0, 0.7);
  for (std::uint64_t id = 1; id <= 1'000'000; ++id) {
    const auto [free, worker] = workers.top();
    workers.pop();
    const auto start = free + 2ms;
    const auto end = start + std::chrono::round<std::chrono::nanoseconds>(drover::Seconds(seconds(random)));
    workers.emplace(end, worker);
    const bool fails = random() % 1000 == 0;
    const std::string name = fmt::format("./simulate --seed {0} --out results/{0}.dat", id);
    take(drover::TraceSpan{.worker = worker,
                           .start = start,
                           .end = end,
                           .name = name,
                           .id = id,
                           .ready = free,
                           .failure = fails ? "exit" : "",
                           .message = fails ? "exit status 1" : ""});
  }
}

void write_trace(const std::string& path) {
  std::vector<drover::WorkerInfo> workers(worker_count);
  for (int worker = 0; worker < worker_count; ++worker) workers[worker] = {worker, worker, host_of(worker)};
  drover::TraceWriter trace(path, "drover run", workers);
  make_up_run([&](const drover::TraceSpan& span) { trace.add(span); });
  trace.close();
}

void write_joblog(const std::string& path) {
  auto file = fmt::output_file(path);
  file.print("Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n");
  make_up_run([&](const drover::TraceSpan& span) {
    file.print("{}\t{}\t{:.3f}\t{:10.3f}\t0\t0\t{}\t0\t{}\n", span.id, host_of(span.worker),
               1.7e9 + drover::Seconds(span.start).count(), drover::Seconds(span.end - span.start).count(),
               span.failure.empty() ? 0 : 1, span.name);
  });
}

long microsecond_task(long item) {
  for (const auto end = Clock::now() + 1us; Clock::now() < end;) {
  }
  return item;
}

void time_map(drover::Pool& pool, long count) {
  long sum = 0;
  const double time = bench::seconds([&] {
    for (const long item : pool.map(microsecond_task, std::views::iota(0L, count))) sum += item;
  });
  if (sum != count * (count - 1) / 2) throw std::runtime_error("the results are wrong");
  fmt::print("{}\n", time);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc == 3 ? argv[1] : "";
  if (mode == "map") return drover::run([&](drover::Pool& pool) { time_map(pool, std::stol(argv[2])); });
  if (mode != "trace" && mode != "joblog") {
    fmt::print(stderr, "usage: bench-observing map COUNT | trace FILE | joblog FILE\n");
    return 2;
  }
  (mode == "trace" ? write_trace : write_joblog)(argv[2]);
}
