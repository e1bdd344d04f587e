#include "farm/farm.hpp"

namespace farm {
namespace {

drover::WorkerStats all_workers(const drover::Stats& stats) {
  drover::WorkerStats sum;
  for (const drover::WorkerStats& worker : stats.workers) {
    sum.tasks += worker.tasks;
    sum.busy += worker.busy;
  }
  return sum;
}

TEST(Stats, CountEachTaskAndItemOnceByHowItEnded) {
  drive([](Pool& pool) {
    const auto picky = [](long i) { return i % 1000 == 7 ? throw std::runtime_error("no") : i; };
    long failures = 0;
    for (const auto& outcome : pool.map_completed(picky, numbers(5000))) failures += outcome.ok() ? 0 : 1;
    EXPECT_EQ(failures, 5);
    const auto broken = pool.submit({.retries = 2}, picky, 7L);
    EXPECT_FALSE(pool.submit(picky, broken).ok());
    EXPECT_EQ(
        pool.submit([](long i) { return this_task::submit([](long x) { return x; }, i).get(); }, 1L).get(),
        1);

    const drover::Stats stats = pool.stats();
    EXPECT_EQ(stats.submitted, 5004U);
    EXPECT_EQ(stats.succeeded, 4997U);
    EXPECT_EQ(stats.failed, 7U);
    EXPECT_EQ(stats.cancelled, 0U);
    EXPECT_EQ(stats.retried, 2U);
    EXPECT_EQ(std::ssize(stats.workers), pool.workers());
    EXPECT_EQ(all_workers(stats).tasks, 5005U);
  });
}

TEST(Stats, CountWhatIsCancelledOrDroppedAndLeaveNothingUnfinished) {
  drive([](Pool& pool) {
    const auto running = pool.submit(until_stopped);
    EXPECT_TRUE(pool.submit({.after = {running}}, [] {}).cancel());
    EXPECT_EQ(pool.stats().cancelled, 1U);
    EXPECT_EQ(pool.stats().unfinished(), 1U);
    running.cancel();
    running.wait();
    for (const long i : pool.map([](long item) { return item; }, std::views::iota(0L))) {
      if (i == 10) break;
    }
    EXPECT_EQ(pool.stats().unfinished(), 0U);
  });
}

TEST(Stats, BusyTimeGoesToTheWorkerAndLeavesOutWaitsForNestedTasks) {
  drive(two_or_more, [](Pool& pool) {
    const int last = pool.workers() - 1;
    const auto parent = [](int worker) {
      this_task::submit({.worker = worker}, [] { std::this_thread::sleep_for(50ms); }).get();
    };
    pool.submit({.worker = last}, parent, last).get();
    const drover::Stats stats = pool.stats();
    EXPECT_EQ(stats.workers.front().busy, 0s);
    EXPECT_GE(stats.workers.back().busy, 50ms);
    EXPECT_LE(stats.workers.back().busy, stats.elapsed);
  });
}

TEST(Stats, CountTheBytesOfArgumentsAndResults) {
  drive([](Pool& pool) {
    pool.submit([](const std::string& text) { return text + text + text; }, std::string(100'000, 'x')).get();
    const drover::Stats stats = pool.stats();
    EXPECT_EQ(stats.bytes_sent / 10'000, 10U);
    EXPECT_EQ(stats.bytes_received / 10'000, 30U);
  });
}

}  // namespace
}  // namespace farm
