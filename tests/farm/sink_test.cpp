#include "farm/farm.hpp"

namespace farm {
namespace {

using drover::Sink;

/// Sends far more than a worker may have on its way.
void flood(const Sink<std::string>& sink) {
  for (int count = 0; count < 100; ++count) sink.send(std::string(100'000, 'x'));
}

TEST(Sink, DeliversEachTasksValuesInOrderAndBeforeItsEnd) {
  drive([](Pool& pool) {
    constexpr int count = 10'000;
    const auto driver = std::this_thread::get_id();
    std::vector<int> next(6);
    const auto sink = pool.sink<std::pair<int, int>>([&](std::pair<int, int> value) {
      ASSERT_EQ(std::this_thread::get_id(), driver);
      ASSERT_EQ(value.second, next[value.first]++);
    });
    const auto task = [](const Sink<std::pair<int, int>>& out, int id) {
      for (int value = 0; value < count; ++value) out.send({id, value});
      if (id == 0) throw std::runtime_error("after its values");
    };
    for (int id = 0; id < 5; ++id) {
      pool.submit(task, sink, id).on_done([&, id](Future<void>& future) {
        EXPECT_EQ(future.ok(), id != 0);
        EXPECT_EQ(next[id], count);
      });
    }
    pool.submit(task, sink, 5).get();
    EXPECT_EQ(next[5], count);
    pool.wait_all();
  });
}

TEST(Sink, WorksFromMapsNestedTasksAndTheDriver) {
  drive([](Pool& pool) {
    long sum = 0;
    const auto sink = pool.sink<long>([&](long value) { sum += value; });
    pool.for_each([](long item, const Sink<long>& out) { out.send(item); }, numbers(20'001), sink);
    EXPECT_EQ(std::exchange(sum, 0), 200'010'000);

    sink.send(1);
    const auto parent = [](const Sink<long>& out) {
      this_task::submit([](const Sink<long>& inner) { inner.send(2); }, out).get();
    };
    pool.submit(parent, sink).get();
    EXPECT_EQ(sum, 3);
  });
}

TEST(Sink, AValueArrivesWhileItsTaskRunsAndKeepsItsHandles) {
  drive([](Pool& pool) {
    using Text = drover::Shared<std::string>;
    Flags flags;
    const Flag heard = flags.make();
    const auto task = [](const Sink<Text>& out, Text text, const Flag& flag) {
      out.send(text);
      flag.await();
    };
    std::string got;
    const auto callback = [&](const Text& text) {
      got = *text;
      heard.raise();
    };
    pool.submit(task, pool.sink<Text>(callback), pool.share("hello"), heard).get();
    EXPECT_EQ(got, "hello");
  });
}

TEST(Sink, HoldsATaskBackWhileTheDriverIsBehind) {
  drive([](Pool& pool) {
    Flags flags;
    const Flag sent = flags.make();
    std::size_t received = 0;
    std::size_t lead = 0;
    const auto sink = pool.sink<std::string>([&](const std::string&) {
      std::this_thread::sleep_for(1ms);
      lead = std::max(lead + received, sent.count()) - received;
      ++received;
    });
    const auto task = [](const Sink<std::string>& out, const Flag& flag) {
      for (int count = 0; count < 200; ++count, flag.raise()) out.send(std::string(100'000, 'x'));
    };
    pool.submit(task, sink, sent).get();
    EXPECT_EQ(received, 200U);
    EXPECT_LE(lead, 6U);
  });
}

TEST(Sink, ACallbackMayWaitForATaskThatSends) {
  drive([](Pool& pool) {
    int received = 0;
    const auto sink = pool.sink<std::string>([&](const std::string&) { ++received; });
    pool.submit([] {}).on_done([&](Future<void>&) { pool.submit(flood, sink).get(); });
    pool.wait_all();
    EXPECT_EQ(received, 100);
  });
}

TEST(Sink, ADriverThatOnlyPollsSeesTheTaskEnd) {
  drive([](Pool& pool) {
    int received = 0;
    const auto future = pool.submit(flood, pool.sink<std::string>([&](const std::string&) { ++received; }));
    while (!future.ready()) std::this_thread::yield();
    future.get();
    EXPECT_EQ(received, 100);
  });
}

TEST(WaitOneFor, GivesUpWhileATaskSendsWithoutEnd) {
  drive([](Pool& pool) {
    bool heard = false;
    const auto task = [](const Sink<int>& out) {
      while (!this_task::stop_requested()) out.send(0);
    };
    const auto future = pool.submit(task, pool.sink<int>([&](int) { heard = true; }));
    while (!heard) ASSERT_FALSE(pool.wait_one_for(1ms));
    future.cancel();
    EXPECT_TRUE(pool.wait_one_for(1h));
    pool.wait_all();
  });
}

TEST(Sink, ACallbacksExceptionLeavesThroughTheWaitAndLosesNoOtherValue) {
  drive([](Pool& pool) {
    int received = 0;
    const auto sink = pool.sink<std::string>([&](const std::string&) {
      if (++received == 3) throw drover::Error("from the callback");
    });
    const Future<void> future = pool.submit(flood, sink);
    EXPECT_EQ(error_of([&] { future.get(); }), "from the callback");
    future.get();
    EXPECT_EQ(received, 100);
  });
}

TEST(Sink, ValuesThatTheDriverLeavesBehindAreAnErrorAndNoHang) {
  const int status = drover::run([](Pool& pool) {
    pool.submit(flood, pool.sink<std::string>([](const std::string&) { ADD_FAILURE(); }));
  });
  EXPECT_EQ(status, 1);
}

TEST(Sink, AnEmptyOneSaysWhereToGetOne) {
  EXPECT_THAT(error_of([] { Sink<int>().send(1); }), HasSubstr("pool.sink"));
}

}  // namespace
}  // namespace farm
