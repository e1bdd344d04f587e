#include <array>
#include <cmath>
#include <complex>
#include <csignal>

#include "farm/farm.hpp"

namespace farm {
namespace {

using drover::Array;
using drover::ArrayOptions;
using drover::Op;
using testing::Each;
using Longs = std::vector<long>;

int last_rank(Pool& pool) { return pool.worker(pool.workers() - 1).rank; }

/// On the root, on a rank that is on the other host if there are two, and spread.
std::vector<ArrayOptions<long>> layouts(Pool& pool) {
  return {{.fill = -7}, {.fill = -7, .owner = std::min(1, last_rank(pool))}, {.fill = -7, .spread = true}};
}

void put_index(long i, const Array<long>& a) { a.put(i, Longs(a.chunk_size(), i)); }
long first_of(long i, const Array<long>& a) { return a.get(i).front(); }

TEST(Array, WhatAnyWorkerPutsEverybodySees) {
  drive([](Pool& pool) {
    for (const auto& layout : layouts(pool)) {
      for (const std::size_t size : {1, 20'000}) {
        const auto a = pool.array<long>(12, size, layout);
        pool.for_each(put_index, numbers(11), a);
        const auto all_there = [](const Array<long>& b) {
          for (const long i : numbers(11)) {
            if (!b.written(i) || b.get(i) != Longs(b.chunk_size(), i)) return false;
          }
          return !b.written(11) && b.get(11) == Longs(b.chunk_size(), b.fill());
        };
        EXPECT_TRUE(all_there(a));
        EXPECT_THAT(pool.everywhere(all_there, a), Each(true));
        EXPECT_EQ(a.fill(), -7);
      }
    }
  });
}

TEST(Array, ConcurrentAccumulatesAllCountAndNoReaderSeesHalfOfOne) {
  drive(two_or_more, [](Pool& pool) {
    for (const auto& layout : layouts(pool)) {
      const auto a = pool.array<long>(2, 3000, layout);
      const auto add_and_look = [](const Array<long>& b) {
        for (int round = 0; round < 20; ++round) {
          b.accumulate(1, Longs(3000, 1));
          const Longs seen = b.get(1);
          if (seen != Longs(3000, seen.front())) return false;
        }
        return true;
      };
      EXPECT_THAT(pool.everywhere(add_and_look, a), Each(true));
      EXPECT_EQ(a.get(1), Longs(3000, 20L * pool.workers()));
    }
  });
}

template <class T>
std::vector<T> accumulated(Pool& pool, Op op, const std::array<T, 2>& first, const std::array<T, 2>& second) {
  const auto a = pool.array<T>(2, 2, {.spread = true});
  a.accumulate(1, first, op);
  a.accumulate(1, second, op);
  return a.get(1);
}

TEST(Array, EveryKindOfNumberAccumulatesAndTheFillTakesNoPart) {
  drive([](Pool& pool) {
    using Complex = std::complex<float>;
    EXPECT_THAT(accumulated<double>(pool, Op::sum, {1, 2}, {0.5, -4}), ElementsAre(1.5, -2));
    EXPECT_THAT(accumulated<double>(pool, Op::min, {1, 2}, {NAN, 3}), ElementsAre(testing::IsNan(), 2));
    EXPECT_THAT(accumulated<long double>(pool, Op::max, {-1, -2}, {-3, 5}), ElementsAre(-1, 5));
    EXPECT_THAT(accumulated<std::int8_t>(pool, Op::sum, {127, -1}, {1, -1}), ElementsAre(-128, -2));
    EXPECT_THAT(accumulated<unsigned>(pool, Op::min, {~0U, 4}, {9, 5}), ElementsAre(9, 4));
    EXPECT_THAT(accumulated<bool>(pool, Op::sum, {true, false}, {true, false}), ElementsAre(true, false));
    EXPECT_THAT(accumulated<Complex>(pool, Op::sum, {Complex(1, 2), 3}, {Complex(4, 5), 6}),
                ElementsAre(Complex(5, 7), Complex(9, 0)));
    EXPECT_THAT(error_of([&] { accumulated<Complex>(pool, Op::max, {}, {}); }), HasSubstr("complex"));
    EXPECT_TRUE(std::isnan(pool.array<double>(1, 1).get(0)[0]));
    EXPECT_TRUE(std::isnan(pool.array<Complex>(1, 1).get(0)[0].imag()));
    EXPECT_THAT(pool.array<unsigned>(1, 2).get(0), ElementsAre(0, 0));
  });
}

TEST(Array, AsyncTransfersCompleteAtAFlushAnEpochOrTheTasksEnd) {
  drive([](Pool& pool) {
    for (const auto& layout : layouts(pool)) {
      const auto a = pool.array<long>(3000, 2, layout);
      const auto round_trip = [](const Array<long>& b) {
        for (const long i : numbers(3000)) b.put_async(i, Longs{i, 1});
        Longs all(6000);
        {
          const auto epoch = b.epoch();
          for (const long i : numbers(3000)) b.get_async(i, std::span(all).subspan(2 * i, 2));
        }
        b.get_async(2999, std::span(all).first(2));
        b.flush();
        return std::reduce(all.begin(), all.end());
      };
      EXPECT_THAT(pool.everywhere(round_trip, a), Each(3000L * 3001 / 2 + 2999));
      EXPECT_EQ(round_trip(a), 3000L * 3001 / 2 + 2999);

      const auto b = pool.array<long>(40, 1000, layout);
      pool.for_each([](long i, const Array<long>& c) { c.put_async(i, Longs(1000, i)); }, numbers(40), b);
      for (const long i : numbers(40)) EXPECT_EQ(b.get(i), Longs(1000, i));
    }
  });
}

TEST(Array, AnUnflushedGetWritesNothingAndFailsItsTask) {
  drive([](Pool& pool) {
    static thread_local std::array<long, 1> buffer{};
    const auto a = pool.array<long>(2, 1, {.fill = 5});
    const int worker = pool.workers() - 1;
    const auto forgetful = [](const Array<long>& b) { b.get_async(1, buffer); };
    EXPECT_THAT(pool.submit({.worker = worker}, forgetful, a).error().what(),
                AllOf(HasSubstr("get_async of chunk 1 of array 1"), HasSubstr("flush()")));
    const auto interrupted = [](const Array<long>& b) {
      error_of([&] {
        const auto epoch = b.epoch();
        b.get_async(0, buffer);
        b.get_async(2, buffer);
      });
      b.flush();
      return buffer[0];
    };
    EXPECT_EQ(pool.submit({.worker = worker}, interrupted, a).get(), 0);
  });
}

TEST(Array, ATaskStartsWhenItsChunkIsPutThoughTheWriterStillRuns) {
  drive(two_or_more, [](Pool& pool) {
    for (const auto& layout : layouts(pool)) {
      for (const int writer : {0, pool.workers() / 2, pool.workers() - 1}) {
        const auto a = pool.array<long>(3, 1, layout);
        const auto answer = [](const Array<long>& b) { b.put(2, Longs{first_of(1, b) + 10}); };
        pool.submit({.after = {a.chunk(1)}}, answer, a);
        const auto ask = [](const Array<long>& b) {
          put_index(1, b);
          while (!b.written(2)) std::this_thread::sleep_for(1ms);
          return first_of(2, b);
        };
        EXPECT_EQ(pool.submit({.worker = writer}, ask, a).get(), 11);
        pool.wait_all();
        put_index(0, a);
        EXPECT_THAT(pool.map({.after = {a.chunk(0), a.chunk(2)}}, first_of, numbers(3), a).collect(),
                    ElementsAre(0, 1, 11));
      }
    }
  });
}

TEST(Array, AWaitForANestedTaskCompletesThePutThatReleasesIt) {
  drive([](Pool& pool) {
    for (const auto& layout : layouts(pool)) {
      const auto parent = [](const Array<long>& a) {
        const long own = this_task::worker().id;
        const auto child = this_task::submit({.after = {a.chunk(own)}}, first_of, own, a);
        a.put_async(own, Longs{42});
        return child.get();
      };
      EXPECT_THAT(pool.everywhere(parent, pool.array<long>(pool.workers(), 1, layout)), Each(42));
    }
  });
}

TEST(Array, WaitingForAChunkThatNobodyPutsIsADeadlockAndAnAccumulateIsNoPut) {
  drive([](Pool& pool) {
    for (const auto& layout : layouts(pool)) {
      const auto a = pool.array<long>(4, 1, layout);
      const auto starved = pool.submit({.name = "reader", .after = {a.chunk(3)}}, first_of, 3L, a);
      pool.submit([](const Array<long>& b) { b.accumulate(3, Longs{1}); }, a);
      EXPECT_THAT(error_of([&] { starved.get(); }),
                  AllOf(HasSubstr("deadlock"), HasSubstr("\"reader\" waits for chunk 3 of array")));
      EXPECT_TRUE(a.written(3));
    }
  });
}

TEST(Array, TheDeadlockThatAFailedWriterLeavesNamesItsFailure) {
  drive([](Pool& pool) {
    const auto a = pool.array<long>(1, 1);
    const auto writer = pool.submit({.name = "writer"}, [] { throw std::runtime_error("diverged"); });
    EXPECT_THAT(error_of([&] { pool.submit({.after = {a.chunk(0)}}, first_of, 0L, a).get(); }),
                AllOf(HasSubstr("deadlock"), HasSubstr("\"writer\" threw std::runtime_error: diverged")));
    EXPECT_FALSE(writer.ok());
  });
}

TEST(Array, AChunkThatTheDriverOrACallbackMayYetPutIsNoDeadlock) {
  drive([](Pool& pool) {
    const auto a = pool.array<long>(2, 1, {.spread = true});
    const auto first = pool.submit({.after = {a.chunk(0)}}, first_of, 0L, a);
    const auto second = pool.submit({.after = {a.chunk(1)}}, first_of, 1L, a);
    first.on_done([&](auto&) { put_index(1, a); });
    EXPECT_FALSE(second.wait_for(20ms));
    put_index(0, a);
    EXPECT_EQ(second.get(), 1);
  });
}

TEST(Array, AChunkThatIsStillAwaitedWhenTheDriverReturnsFailsTheRun) {
  testing::internal::CaptureStderr();
  const int status = drover::run([](Pool& pool) {
    const auto a = pool.array<long>(2, 1, {.spread = true});
    pool.submit({.name = "reader", .after = {a.chunk(1)}}, first_of, 1L, a);
  });
  const std::string printed = testing::internal::GetCapturedStderr();
  EXPECT_EQ(status, 1);
  if (drover::is_root()) {
    EXPECT_THAT(printed, HasSubstr("\"reader\" waits for chunk 1 of array 1"));
  }
}

TEST(Array, ATaskThatHasAccumulatedIsNotRetriedButOneThatHasPutIs) {
  drive([](Pool& pool) {
    const auto a = pool.array<long>(2, 1, {.spread = true});
    const auto flaky = [](bool adds, const Array<long>& b) {
      if (adds) b.accumulate(0, Longs{1});
      if (!adds) b.put(1, Longs{this_task::attempt()});
      if (this_task::attempt() == 1) throw std::runtime_error("bad luck");
    };
    EXPECT_THAT(pool.submit({.retries = 3}, flaky, true, a).error().what(), HasSubstr("count twice"));
    EXPECT_TRUE(pool.submit({.retries = 3}, flaky, false, a).ok());
    EXPECT_EQ(first_of(0, a), 1);
    EXPECT_EQ(first_of(1, a), 2);
  });
}

TEST(Array, AccessCompletesWhileEveryOtherWorkerIsBusy) {
  drive([](Pool& pool) {
    Flags flags;
    const Flag release = flags.make();
    const auto a = pool.array<long>(8, 1, {.spread = true});
    occupy(pool, release);
    for (const long i : numbers(24)) a.accumulate(i % 8, Longs{i});
    EXPECT_EQ(first_of(1, a), 1 + 9 + 17);
    release.raise();
    pool.wait_all();
  });
}

TEST(Array, ATasksOwnThreadsMayUseItAndTheirSumsAreNotRepeated) {
  for (const Config& config : {Config{}, isolated}) {
    drive(config, [](Pool& pool) {
      const auto a = pool.array<long>(2, 1, {.spread = true});
      const auto add_and_fail = [](const Array<long>& b) {
        const auto add = [&] {
          for (const long i : numbers(10)) b.accumulate(i % 2, Longs{1});
        };
        const std::jthread first(add);
        const std::jthread second(add);
        for (const long i : numbers(10)) first_of(i % 2, b);
        throw std::runtime_error("bad luck");
      };
      for (int id = 0; id < pool.workers(); ++id) {
        EXPECT_THAT(pool.submit({.retries = 1, .worker = id}, add_and_fail, a).error().what(),
                    HasSubstr("count twice"));
      }
      EXPECT_EQ(first_of(1, a), 10L * pool.workers());
    });
  }
}

TEST(Array, TheDriversSumDoesNotKeepARunningTaskFromItsRetry) {
  drive([](Pool& pool) {
    const auto a = pool.array<long>(2, 1);
    const auto flaky = [](const Array<long>& b) {
      put_index(0, b);
      while (!b.written(1)) std::this_thread::sleep_for(1ms);
      if (this_task::attempt() == 1) throw std::runtime_error("bad luck");
    };
    const auto task = pool.submit({.retries = 1, .worker = 0}, flaky, a);
    while (!a.written(0)) std::this_thread::sleep_for(1ms);
    a.accumulate(1, Longs{1});
    EXPECT_TRUE(task.ok());
  });
}

TEST(Array, AThreadFlushesAndForgetsOnlyItsOwnGets) {
  drive([](Pool& pool) {
    const auto a = pool.array<long>(1, 1, {.fill = 5});
    Longs mine{0};
    Longs abandoned{0};
    a.get_async(0, mine);
    std::jthread([&] { a.get_async(0, abandoned); }).join();
    std::jthread([&] {
      error_of([&] {
        const auto epoch = a.epoch();
        put_index(1, a);
      });
    }).join();
    a.flush();
    EXPECT_EQ(mine[0], 5);
    EXPECT_EQ(abandoned[0], 0);
  });
}

TEST(Array, TheOwnerViewsAllChunksWithoutACopy) {
  drive([](Pool& pool) {
    const auto a = pool.array<long>(3, 2);
    const std::span<long> view = a.view();
    pool.for_each(put_index, std::vector{1L, 2L}, a);
    EXPECT_THAT(Longs(view.begin(), view.end()), ElementsAre(0, 0, 1, 1, 2, 2));
    view[0] = 9;
    EXPECT_THAT(pool.everywhere(first_of, 0L, a), Each(9));
    EXPECT_FALSE(a.written(0));

    const auto size = [](const Array<long>& b) { return b.view().size(); };
    const auto elsewhere = pool.array<long>(3, 2, {.owner = last_rank(pool)});
    EXPECT_EQ(pool.submit({.worker = pool.workers() - 1}, size, elsewhere).get(), 6U);
    if (last_rank(pool) > 0) {
      EXPECT_THAT(error_of([&] { size(elsewhere); }), HasSubstr("rank 0 has no view"));
    }
    EXPECT_THAT(error_of([&] { size(pool.array<long>(3, 2, {.spread = true})); }), HasSubstr("spread"));
  });
}

TEST(Array, MisuseIsAClearErrorAndChangesNothing) {
  Array<long> kept;
  const int status = drover::run([&](Pool& pool) {
    const auto a = kept = pool.array<long>(2, 3);
    Longs four(4, 1);
    EXPECT_THAT(error_of([&] { put_index(2, a); }), HasSubstr("chunk 2 is out of range: array 1 has 2"));
    EXPECT_THAT(error_of([&] { return a.chunk(-1); }), HasSubstr("chunk -1 is out of range"));
    EXPECT_THAT(error_of([&] { a.accumulate(0, four); }), HasSubstr("a span of 4 elements"));
    EXPECT_THAT(error_of([&] { a.get_async(0, four); }), HasSubstr("a span of 4 elements"));
    EXPECT_THAT(pool.submit(first_of, 5L, a).error().what(), HasSubstr("out of range"));
    EXPECT_FALSE(a.written(0));

    EXPECT_THAT(error_of([&] { return pool.array<long>(1L << 32, 1L << 32); }), HasSubstr("overflows"));
    EXPECT_THAT(error_of([&] { return pool.array<long>(1, 1, {.owner = 999}); }), HasSubstr("rank 999"));
    for (const auto& layout : layouts(pool)) {
      EXPECT_THAT(error_of([&] { return pool.array<long>(1L << 25, 1L << 25, layout); }),
                  HasSubstr("cannot allocate"));
      EXPECT_EQ(pool.array<long>(0, 5, layout).chunks(), 0U);
      EXPECT_THAT(pool.array<long>(5, 0, layout).get(4), ElementsAre());
    }
    EXPECT_THAT(error_of([] { return Array<long>().chunks(); }), HasSubstr("empty Array"));
  });
  EXPECT_EQ(status, 0);
  if (kept.valid()) {
    EXPECT_THAT(error_of([&] { return kept.get(0); }), HasSubstr("pool had ended"));
  }
}

TEST(Array, ASaveLoadsInAnyLayoutAndItsChunksCountAsPut) {
  drive([](Pool& pool) {
    const Flags flags;
    const std::filesystem::path path = flags.folder() / "a.npy";
    auto a = pool.array<long>(7, 600);
    pool.for_each(put_index, numbers(7), a);
    for (const auto& layout : layouts(pool)) {
      pool.submit([](const Array<long>& b, const std::filesystem::path& to) { b.save(to); }, a, path).get();
      a = pool.load_array<long>(path, layout);
      for (const long i : numbers(7)) EXPECT_EQ(a.get(i), Longs(600, i));
      EXPECT_EQ(pool.submit({.after = {a.chunk(4)}}, first_of, 4L, a).get(), 4);
    }
    EXPECT_THAT(error_of([&] { a.save(path / "b.npy"); }), HasSubstr("cannot save"));
    std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
    EXPECT_THAT(error_of([&] { return pool.load_array<long>(path); }), HasSubstr("truncated"));
  });
}

TEST(IsolatedArray, AChildPutsGetsAddsViewsAndReleases) {
  drive(isolated, [](Pool& pool) {
    const auto use = [](const Array<long>& a) {
      const long own = this_task::worker().id + 1;
      const auto child = this_task::submit({.after = {a.chunk(own)}}, first_of, own, a);
      a.accumulate(0, Longs(a.chunk_size(), 1));
      a.put_async(own, Longs(a.chunk_size(), own));
      Longs seen(a.chunk_size());
      a.get_async(own, seen);
      a.flush();
      return a.written(own) && seen == Longs(a.chunk_size(), own) && child.get() == own;
    };
    for (const auto& layout : layouts(pool)) {
      const auto a = pool.array<long>(pool.workers() + 1, 20'000, layout);
      EXPECT_THAT(pool.everywhere(use, a), Each(true));
      EXPECT_EQ(a.get(0), Longs(20'000, pool.workers()));
    }
    const auto a = pool.array<long>(1, 1);
    pool.submit(
            {.worker = 0}, [](const Array<long>& b) { b.view()[0] = 9; }, a)
        .get();
    EXPECT_EQ(first_of(0, a), 9);
  });
}

/// Writes chunk 0 again and again, and is killed at some point in that.
void write_until_killed(const Array<long>& a, long microseconds) {
  std::thread([microseconds] {
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
    std::raise(SIGKILL);
  }).detach();
  for (long value = 1;; ++value) a.put_async(0, Longs(a.chunk_size(), value));
}

TEST(IsolatedArray, AKilledChildLeavesNoChunkTornOrLockedAndNoWriteUnderWay) {
  drive(isolated, [](Pool& pool) {
    constexpr std::size_t size = 100'000;
    const int worker = pool.workers() - 1;
    for (const auto& layout : layouts(pool)) {
      const auto a = pool.array<long>(1, size, layout);
      for (const long microseconds : {300, 1100, 2900, 7000, 17'000}) {
        const auto killed = pool.submit({.worker = worker}, write_until_killed, a, microseconds);
        EXPECT_EQ(killed.error().kind(), Failure::crash);
        const Longs left = a.get(0);
        EXPECT_TRUE(left == Longs(size, left.front()));
        // This read follows the path that the dead child's writes took.
        EXPECT_EQ(pool.submit({.worker = worker}, first_of, 0L, a).get(), left.front());
        put_index(0, a);
      }
    }
  });
}

TEST(IsolatedArray, ATaskThatHasAddedIsNotRunAgainHoweverItEnds) {
  drive(isolated, [](Pool& pool) {
    const auto add_and_die = [](const Array<long>& a) {
      return a.accumulate(0, Longs{1}), std::raise(SIGKILL);
    };
    const auto add_and_hang = [](const Array<long>& a) {
      for (a.accumulate(1, Longs{1});;) std::this_thread::sleep_for(1s);
    };
    const auto delegate_and_die = [](const Array<long>& a) {
      this_task::submit([](const Array<long>& b) { b.accumulate(2, Longs{1}); }, a).get();
      std::raise(SIGKILL);
    };
    const auto item = [](long i, const Array<long>& a) {
      a.accumulate(3, Longs{1});
      return i == 57 ? std::raise(SIGKILL) : 0;
    };
    const auto a = pool.array<long>(4, 1, {.spread = true});
    EXPECT_THAT(pool.submit({.retries = 2}, add_and_die, a).error().what(),
                AllOf(HasSubstr("SIGKILL"), HasSubstr("count twice")));
    // On a slow machine, an attempt may time out before it has added, or just as it is about to.
    EXPECT_THAT(pool.submit({.retries = 100, .timeout = 100ms}, add_and_hang, a).error().what(),
                HasSubstr("count twice"));
    EXPECT_THAT(pool.submit({.retries = 2}, delegate_and_die, a).error().what(), HasSubstr("count twice"));
    for (const auto& outcome : pool.map_completed({.retries = 2}, item, numbers(100), a))
      EXPECT_EQ(outcome.ok(), outcome.index() != 57);
    EXPECT_THAT(pool.map(first_of, numbers(4), a).collect(), ElementsAre(1, testing::Le(1), 1, 100));
  });
}

long shared_segments() {
  std::ifstream maps("/proc/self/maps");
  long count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find("drover-array") != line.npos ? 1 : 0;
  return count;
}

TEST(Array, RanksOfOneHostShareItsMemoryUntilTheLastHandleGoes) {
  drive({.isolate = false}, [](Pool& pool) {
    auto a = pool.array<long>(8, 1, {.spread = true});
    pool.everywhere(first_of, 0L, a);
    for (int id = 0; id < pool.workers(); ++id) {
      if (pool.worker(id).rank == 0 || pool.worker(id).host != pool.worker(0).host) continue;
      EXPECT_EQ(pool.submit({.worker = id}, shared_segments).get(), 2);
    }
    a = {};
    while (std::ranges::max(pool.everywhere(shared_segments)) > 0) std::this_thread::sleep_for(1ms);
  });
}

}  // namespace
}  // namespace farm
