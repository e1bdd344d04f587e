// The speed-up of the cohort model with steps of 10 ms, against one worker.
// Without a launcher it runs on threads, with 10 and with 20 age classes. Under one, it has an age class for
// each rank.

#include <drover/drover.hpp>

#include <stdexcept>

#include "bench/report.hpp"
#include "examples/cohorts/model.hpp"

namespace {

double time_model(drover::Pool& pool, const cohorts::Model& model) {
  const drover::Array<double> history = cohorts::make_history(pool, model);
  const double seconds = bench::seconds([&] { cohorts::simulate(pool, model, history); });
  cohorts::Model quick = model;
  quick.pause = {};
  for (std::size_t chunk = 0; const auto& expected : cohorts::simulate_serially(quick)) {
    if (history.get(chunk++) != expected) throw std::runtime_error("the tasks and the serial loop differ");
  }
  return seconds;
}

void measure(drover::Pool& pool, std::string_view workers, bench::Target target) {
  const auto ages = static_cast<std::size_t>(pool.workers());
  const cohorts::Model model{.ages = ages, .steps = 2 * ages, .pause = std::chrono::milliseconds(10)};
  drover::Pool alone({.threads = 1});
  const double one = time_model(alone, model);
  std::vector<double> samples(5);
  for (double& sample : samples) sample = time_model(pool, model);
  const double all = bench::median(samples);
  bench::report(fmt::format("cohorts, {} age classes on {} {}", ages, ages, workers), one / all, "x 1 worker",
                target, fmt::format("{:.3f} s against {:.3f} s", all, one));
}

}  // namespace

int main() {
  if (drover::launched()) {
    return drover::run({.threads = 1, .root_works = true},
                       [](drover::Pool& pool) { measure(pool, "ranks", {}); });
  }
  for (const auto& [ages, published] : {std::pair(10, 9.7), std::pair(20, 19.1)}) {
    drover::Pool pool({.threads = ages});
    measure(pool, "threads", bench::at_least(published));
  }
}
