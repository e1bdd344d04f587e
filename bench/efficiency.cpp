// drover's efficiency on two workers against the length of a task. sweep.hpp has the arguments.

#include <drover/drover.hpp>

#include <array>

#include "bench/sweep.hpp"

namespace {

const auto one_task = [](long item, long steps) { return bench::task(item, steps); };
const auto one_cell = [](long left, long right, long steps) { return bench::cell(left, right, steps); };

std::map<std::string, bench::Pattern> patterns_on(drover::Pool& pool) {
  const auto map = [&](long count, long steps) {
    long sum = 0;
    for (const long result : pool.map(one_task, std::views::iota(0L, count), steps)) sum += result;
    bench::check_sum(sum, count);
  };
  const auto reduce = [&](long count, long steps) {
    bench::check_sum(pool.reduce(one_task, std::views::iota(0L, count), 0L, std::plus(), steps), count);
  };
  const auto submit = [&](long count, long steps) {
    std::vector<drover::Future<long>> futures;
    futures.reserve(count);
    for (long item = 0; item < count; ++item) futures.push_back(pool.submit(one_task, item, steps));
    long sum = 0;
    for (const auto& future : futures) sum += future.get();
    bench::check_sum(sum, count);
  };
  const auto stencil = [&](long count, long steps) {
    std::array row{pool.submit(one_cell, 0L, 0L, steps), pool.submit(one_cell, 0L, 0L, steps)};
    for (long cells = 2; cells < count; cells += 2) {
      row = {pool.submit(one_cell, row[0], row[1], steps), pool.submit(one_cell, row[0], row[1], steps)};
    }
    bench::check_stencil(row[0].get(), row[1].get(), count);
  };
  return {{"map", map}, {"reduce", reduce}, {"submit", submit}, {"stencil", stencil}};
}

}  // namespace

int main(int argc, char** argv) {
  return drover::run([&](drover::Pool& pool) {
    return bench::Sweep().run(patterns_on(pool), {argv + 1, argv + argc});
  });
}
