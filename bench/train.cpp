// An epoch of drover-train with two workers, beside one. Run it on two cores: on threads, or on two ranks.

#include "bench/report.hpp"
#include "common/fashion_mnist.hpp"
#include "examples/train/lessons.hpp"

int main() {
  const drover::Topology one;
  const drover::Topology two{.workers = {.size = 2}, .servers = {.size = 2}};
  return drover::run(two, [&](drover::Pool& pool) {
    using fashion_mnist::default_folder;
    using fashion_mnist::Part;
    const auto images = pool.share(fashion_mnist::load(default_folder, Part::train));
    const char* engine = drover::launched() ? "ranks" : "threads";

    train::Settings settings{.batch_size = 1024, .quiet = true};
    const double accuracy = settings.network.accuracy(train::fit(pool, two, settings, images),
                                                      fashion_mnist::load(default_folder, Part::test));
    bench::report(fmt::format("drover-train, two workers, {}: accuracy", engine), accuracy, "",
                  bench::at_least(0.85),
                  fmt::format("{} epochs in batches of {}", settings.epochs, settings.batch_size));

    settings.epochs = 1;
    const auto epoch_on = [&](const drover::Topology& topology) {
      return [&] { return bench::seconds([&] { train::fit(pool, topology, settings, images); }); };
    };
    const bench::Medians times = bench::alternate(5, epoch_on(two), epoch_on(one));
    bench::report(fmt::format("drover-train, two workers, {}: an epoch", engine), times.baseline / times.ours,
                  "x one", bench::at_least(1.5),
                  fmt::format("{:.3f} s against {:.3f} s", times.ours, times.baseline));
  });
}
