// What a journal costs a run, and what it takes to resume from a long one.
// The argument `cost` or `resume` measures only that.

#include <drover/drover.hpp>

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "bench/report.hpp"

namespace {

using drover::Pool;
using namespace std::chrono_literals;

constexpr long million = 1'000'000;

long busy(long x) {
  for (const auto end = std::chrono::steady_clock::now() + 100us; std::chrono::steady_clock::now() < end;) {
  }
  return x;
}

std::string busy_text(long x) { return std::to_string(busy(x)); }

/// Set before a pool starts, to make sure that a resumed task is not run.
bool must_not_run = false;

long square(long x) {
  if (must_not_run) throw std::logic_error("a finished task ran again");
  return x * x;
}

void map_numbers(Pool& pool, long count) {
  static_cast<void>(pool.map(busy, std::views::iota(0L, count)).collect());
}

void map_texts(Pool& pool, long count) {
  static_cast<void>(pool.map(busy_text, std::views::iota(0L, count)).collect());
}

void submit_numbers(Pool& pool, long count) {
  for (long i = 0; i < count; ++i) pool.submit(busy, i);
  pool.wait_all();
}

void map_squares(Pool& pool, long count) {
  long i = 0;
  for (const long result : pool.map(square, std::views::iota(0L, count))) {
    if (result != i * i) throw std::logic_error("a wrong result");
    ++i;
  }
}

void submit_squares(Pool& pool, long count) {
  for (long i = 0; i < count; ++i) pool.submit([](long x) { return square(x); }, i);
  pool.wait_all();
}

using Work = void (*)(Pool&, long);

/// The time of a whole run, with the opening and closing of its journal.
double time_run(const drover::Config& config, Work work, long count) {
  return bench::seconds([&] {
    if (drover::run(config, [&](Pool& pool) { work(pool, count); }) != 0) std::exit(1);
  });
}

void reset_peak_memory() { std::ofstream("/proc/self/clear_refs") << 5; }

void show(std::string_view name, double figure, std::string_view unit, bench::Target target,
          std::string_view detail) {
  if (drover::is_root())
    bench::report(fmt::format("{}, {}", name, drover::launched() ? "ranks" : "threads"), figure, unit, target,
                  detail);
}

void measure_cost(const std::filesystem::path& path, std::string_view name, Work work) {
  constexpr long count = 10'000;
  const auto with_journal = [&] {
    std::filesystem::remove(path);
    return time_run({.journal = path}, work, count);
  };
  const auto [ours, baseline] = bench::alternate(5, with_journal, [&] { return time_run({}, work, count); });
  show(fmt::format("journal on 100 us tasks, {}", name), 100 * (ours / baseline - 1), "% slower",
       bench::at_most(5), fmt::format("{:.3f} s against {:.3f} s", ours, baseline));
}

void measure_delay(const std::filesystem::path& path) {
  std::filesystem::remove(path);
  double longest = 0;
  const int status = drover::run({.journal = path}, [&](Pool& pool) {
    for (long i = 0; i < 50; ++i) {
      const std::uintmax_t size = std::filesystem::file_size(path);
      longest = std::max(longest, bench::seconds([&] {
                           pool.submit(square, i);
                           while (std::filesystem::file_size(path) == size)
                             std::this_thread::sleep_for(200us);
                         }));
    }
  });
  if (status != 0) std::exit(status);
  show("from submit to the journal", longest, "s", bench::at_most(0.1), "the longest of 50");
}

struct Resumption {
  double seconds;
  double megabytes;
};

Resumption measure_resumption(const std::filesystem::path& path, Work work, long count) {
  const drover::Config config{.max_pending = 10'000, .journal = path};
  std::filesystem::remove(path);
  time_run(config, work, count);
  must_not_run = true;
  reset_peak_memory();
  std::vector<double> times(3);
  for (double& time : times) time = time_run(config, work, count);
  must_not_run = false;
  return {bench::median(times), bench::peak_megabytes()};
}

void measure_resumptions(const std::filesystem::path& path) {
  const Resumption submitted = measure_resumption(path, submit_squares, million);
  const Resumption mapped = measure_resumption(path, map_squares, million);
  for (const auto& [call, resumed] : {std::pair("submit", submitted), std::pair("map", mapped)}) {
    show(fmt::format("resuming 10^6 tasks, {}", call), resumed.seconds, "s", bench::at_most(2), "");
    show(fmt::format("resuming 10^6 tasks, {}", call), resumed.megabytes, "MB", bench::at_most(200),
         "peak of the root");
  }
  const Resumption more = measure_resumption(path, map_squares, 10 * million);
  show("resuming 10^7 tasks, map", more.seconds / mapped.seconds, "x 10^6", bench::at_most(10),
       fmt::format("{:.2f} s, {:.0f} MB", more.seconds, more.megabytes));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view only = argc > 1 ? argv[1] : "";
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("drover-bench-{}.journal", getpid());
  if (only != "resume") {
    measure_cost(path, "map", map_numbers);
    measure_cost(path, "map to strings", map_texts);
    measure_cost(path, "submit", submit_numbers);
    measure_delay(path);
  }
  if (only != "cost") measure_resumptions(path);
  std::filesystem::remove(path);
}
