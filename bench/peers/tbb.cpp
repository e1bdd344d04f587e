// oneTBB on two threads. Its loops choose their own chunks. sweep.hpp has the arguments.

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/task_group.h>

#include <deque>
#include <memory>
#include <numeric>

#include "bench/sweep.hpp"

namespace {

using Items = tbb::blocked_range<long>;

void tbb_map(long count, long steps) {
  const auto results = std::make_unique_for_overwrite<long[]>(count);
  tbb::parallel_for(Items(0, count), [&](const Items& items) {
    for (long item = items.begin(); item < items.end(); ++item) results[item] = bench::task(item, steps);
  });
  bench::check_sum(std::reduce(results.get(), results.get() + count), count);
}

void tbb_reduce(long count, long steps) {
  const auto add_up = [steps](const Items& items, long sum) {
    for (long item = items.begin(); item < items.end(); ++item) sum += bench::task(item, steps);
    return sum;
  };
  bench::check_sum(tbb::parallel_reduce(Items(0, count), 0L, add_up, std::plus()), count);
}

void tbb_submit(long count, long steps) {
  std::vector<long> results(count);
  tbb::task_group group;
  for (long item = 0; item < count; ++item)
    group.run([&, item] { results[item] = bench::task(item, steps); });
  group.wait();
  bench::check_sum(std::reduce(results.begin(), results.end()), count);
}

void tbb_stencil(long count, long steps) {
  using tbb::flow::continue_msg;
  std::vector<long> values(count + 2);  // A row of zeros, then a value for each cell.
  tbb::flow::graph graph;
  std::deque<tbb::flow::continue_node<continue_msg>> cells;
  for (long index = 0; index < count; ++index) {
    const long row = index - index % 2;
    cells.emplace_back(graph, [&, index, row](continue_msg /*ready*/) {
      values[index + 2] = bench::cell(values[row], values[row + 1], steps);
    });
    if (row == 0) continue;
    tbb::flow::make_edge(cells[row - 2], cells.back());
    tbb::flow::make_edge(cells[row - 1], cells.back());
  }
  cells[0].try_put({});
  cells[1].try_put({});
  graph.wait_for_all();
  bench::check_stencil(values[count], values[count + 1], count);
}

}  // namespace

int main(int argc, char** argv) {
  const tbb::global_control threads(tbb::global_control::max_allowed_parallelism, 2);
  return bench::Sweep().run(
      {{"map", tbb_map}, {"reduce", tbb_reduce}, {"submit", tbb_submit}, {"stencil", tbb_stencil}},
      {argv + 1, argv + argc});
}
