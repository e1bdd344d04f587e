#include <drover/drover.hpp>
#include <drover/versioned.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <ranges>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

using drover::Pool;
using drover::Reindex;
using testing::ElementsAre;

using Numbers = std::vector<double>;
using Context = drover::MergeContext<Reindex>;
using Sums = drover::Versioned<Numbers, Numbers>;

void drive(const std::function<void(Pool&)>& driver, const drover::Config& config = {}) {
  EXPECT_EQ(drover::run(config, driver), 0);
}

template <class E = drover::Error>
auto is_refused_with(const std::string& text) {
  return testing::ThrowsMessage<E>(testing::HasSubstr(text));
}

void add(Numbers& model, Numbers update, const Context& context) {
  for (const Reindex& change : context.changes) update = change.carry(update);
  ASSERT_EQ(update.size(), model.size());
  for (std::size_t index = 0; index < model.size(); ++index) model[index] += update[index];
}

Reindex grow(Numbers& model) { return drover::erase_and_append(model, {}, {0.0}); }

Numbers look(const Numbers& model) { return model; }

/// `parts` updates that each add 1 to every entry. Fails if `parts` is negative.
std::vector<Numbers> ones(const Numbers& model, int parts) {
  if (parts < 0) throw std::runtime_error("a bad batch");
  return {static_cast<std::size_t>(parts), Numbers(model.size(), 1)};
}

void follow_the_trace(Pool& pool, bool deterministic) {
  Sums sums(pool, {0}, add, {.updates_per_batch = 2, .deterministic = deterministic});
  std::vector<drover::WorkerInfo> places;
  places.reserve(7);
  const auto expect_state = [&](std::size_t current, std::size_t previous, bool may_refine) {
    EXPECT_THAT((std::tuple{sums.outstanding(0), sums.outstanding(1), sums.may_refine()}),
                testing::FieldsAre(current, previous, may_refine));
  };

  for (int batch = 0; batch < 4; ++batch) places.push_back(sums.submit(ones, 2).worker());
  expect_state(8, 0, true);
  for (int update = 0; update < 3; ++update) ASSERT_TRUE(sums.merge_one());
  expect_state(5, 0, true);
  sums.refine(grow);
  expect_state(0, 5, false);
  for (int task = 0; task < 2; ++task) places.push_back(sums.submit_fixed(look).worker());
  expect_state(0, 5, false);
  places.push_back(sums.submit(ones, 2).worker());
  expect_state(2, 5, false);

  // In order of arrival, the new batch may overtake a stale one.
  std::vector<drover::Stamped<Numbers>> fresh;
  while (!deterministic && sums.outstanding(1) > 0) {
    const drover::Stamped<Numbers> received = sums.receive().value();
    received.stamp.version == 0 ? sums.merge(received) : fresh.push_back(received);
  }
  sums.merge_until_refinable();
  expect_state(2, 0, true);
  EXPECT_THAT(sums.model(), ElementsAre(8, 0));
  for (const auto& received : fresh) sums.merge(received);
  sums.merge_all();
  EXPECT_THAT(sums.model(), ElementsAre(10, 2));

  std::vector<int> ranks;
  for (const drover::WorkerInfo& place : places) {
    EXPECT_EQ(place.id, static_cast<int>(ranks.size()) % pool.workers());
    ranks.push_back(place.rank);
  }
  if (pool.worker(pool.workers() - 1).rank == 3) {
    EXPECT_THAT(ranks, ElementsAre(1, 2, 3, 1, 2, 3, 1));
  }
}

TEST(Versioned, BatchesAndFixedTasksFollowTheRoundRobinTrace) {
  for (const bool deterministic : {false, true}) {
    drive([=](Pool& pool) { follow_the_trace(pool, deterministic); },
          {.root_works = false, .schedule = drover::Schedule::round_robin});
  }
}

TEST(Versioned, ATaskSeesWhatWasPublishedWhenItWasSubmittedHoweverLateItStarts) {
  drive([](Pool& pool) {
    Sums sums(pool, {0}, add);
    const drover::Array<int> gate = pool.array<int>(1, 1);
    std::vector<drover::Future<Numbers>> seen;
    const auto watch = [&] { seen.push_back(sums.submit_fixed({.after = {gate.chunk(0)}}, look)); };
    sums.submit(ones, 1);
    sums.merge_all();
    watch();
    sums.publish();
    watch();
    sums.submit(ones, 1);
    sums.merge_all();
    EXPECT_THAT(sums.published(), ElementsAre(1));
    sums.refine(grow);
    watch();
    gate.put(0, std::vector{1});
    EXPECT_THAT((std::vector{seen[0].get(), seen[1].get(), seen[2].get()}),
                ElementsAre(Numbers{0}, Numbers{1}, Numbers{2, 0}));
    EXPECT_EQ(sums.version(), 1);
  });
}

TEST(Versioned, ABatchTakesOptionsSharedValuesAndLocalsAndMayReturnOneUpdate) {
  drive([](Pool& pool) {
    Sums sums(pool, {1}, add);
    const auto task = [](const Numbers& model, const std::string& batch, double scale, int& calls) {
      return Numbers{model[0] * scale * static_cast<double>(batch.size()) + ++calls};
    };
    const int last = pool.workers() - 1;
    const auto result =
        sums.submit({.worker = last}, task, "four", pool.share(10.0), pool.local([] { return 0; }));
    EXPECT_EQ(result.worker().id, last);
    EXPECT_TRUE(sums.merge_one());
    EXPECT_FALSE(sums.merge_one());
    EXPECT_THAT(sums.model(), ElementsAre(42));
  });
}

/// Each entry holds a serial number that no other ever has, and the task sends the entries back. So a
/// carried update must equal the model wherever it is not zero.
void run_at_random(Pool& pool, unsigned seed) {
  std::mt19937 random(seed);
  const drover::VersionedOptions options{1 + random() % 3, static_cast<int>(random() % 4), 1 + random() % 8};
  std::map<std::pair<std::uint64_t, std::size_t>, int> merges;
  std::vector<std::uint64_t> submitted_at;
  std::uint64_t version = 0;
  const auto check = [&](Numbers& model, Numbers update, const Context& context) {
    ++merges[{context.stamp.batch, context.stamp.part}];
    EXPECT_EQ(context.staleness, version - submitted_at.at(context.stamp.batch));
    EXPECT_LE(context.staleness, options.max_staleness);
    for (const Reindex& change : context.changes) update = change.carry(update);
    Numbers expected = model;
    std::ranges::replace_if(
        expected, [&](double serial) { return serial > 3 + context.stamp.version; }, 0);
    EXPECT_EQ(update, expected);
  };
  Sums sums(pool, {1, 2, 3}, check, options);
  const auto echo = [](const Numbers& model, std::size_t parts, unsigned pause) {
    std::this_thread::sleep_for(std::chrono::microseconds(pause));
    return std::vector(parts, model);
  };

  for (int batch = 0; batch < 40; ++batch) {
    submitted_at.push_back(version);
    sums.submit(echo, options.updates_per_batch, static_cast<unsigned>(random() % 500));
    EXPECT_LE(sums.outstanding(), *options.max_in_flight * options.updates_per_batch);
    if (random() % 4 == 0) sums.merge_one();
    if (random() % 8 == 0) {
      std::vector<drover::Stamped<Numbers>> held;
      while (auto received = sums.receive()) held.push_back(*std::move(received));
      std::ranges::shuffle(held, random);
      for (const auto& received : held) sums.merge(received);
    }
    if (random() % 3 == 0) {
      sums.merge_until_refinable();
      sums.refine([&](Numbers& model) {
        return drover::erase_and_append(model, {random() % 3}, {static_cast<double>(3 + ++version)});
      });
    }
  }
  sums.merge_all();
  EXPECT_EQ(merges.size(), 40 * options.updates_per_batch);
  EXPECT_THAT(merges, testing::Each(testing::Pair(testing::_, 1)));
}

TEST(Versioned, InAnyOrderEachUpdateMergesOnceWithinTheBoundAndReachesItsOwnEntries) {
  drive([](Pool& pool) {
    for (unsigned seed = 0; seed < 12; ++seed) {
      SCOPED_TRACE(seed);
      run_at_random(pool, seed);
    }
  });
}

/// Any other order of merges, or another model seen by any task, gives other bits.
Numbers learn_deterministically(Pool& pool) {
  const auto blend = [](Numbers& model, const Numbers& update, const Context& context) {
    for (double& entry : model) entry *= 0.7;
    add(model, update, context);
  };
  Sums sums(pool, {0.1}, blend, {.deterministic = true});
  int submitted = 0;
  for (const std::vector<int>& items : drover::in_batches(std::views::iota(0, 500), 3)) {
    sums.submit(
        [](Numbers model, const std::vector<int>& batch) {
          std::this_thread::sleep_for(std::chrono::microseconds(std::random_device()() % 500));
          for (double& entry : model) entry = 1 / (entry + batch.back());
          return model;
        },
        items);
    if (++submitted % 7 == 0) sums.publish();
    if (submitted % 50 == 0) {
      sums.merge_until_refinable();
      sums.refine(grow);
    }
  }
  sums.merge_all();
  return sums.model();
}

TEST(Versioned, DeterministicModeGivesTheSameBitsOnAnyWorkers) {
  drive([](Pool& pool) {
    Pool single({.threads = 1});
    EXPECT_EQ(learn_deterministically(pool), learn_deterministically(single));
  });
}

TEST(Versioned, AnEarlyOrFailingRefinementChangesNothing) {
  drive([](Pool& pool) {
    Sums sums(pool, {0}, add, {.max_staleness = 0});
    sums.submit(ones, 1);
    EXPECT_THAT([&] { sums.refine(grow); }, is_refused_with("too early to refine version 0"));
    sums.merge_until_refinable();
    const auto half_done = [](Numbers& model) {
      grow(model);
      return drover::erase_and_append(model, {9}, {});
    };
    EXPECT_THAT([&] { sums.refine(half_done); }, is_refused_with("cannot erase entry 9"));
    EXPECT_THAT(sums.model(), ElementsAre(1));
    EXPECT_EQ(sums.version(), 0);
  });
}

TEST(Versioned, AnUpdateThatIsRepeatedTooOldOrFromTheFutureChangesNothing) {
  drive([](Pool& pool) {
    Sums sums(pool, {0}, add, {.updates_per_batch = 2});
    sums.submit(ones, 2);
    const drover::Stamped<Numbers> first = sums.receive().value();
    const auto merge_as = [&](drover::Stamp stamp) {
      return [&, stamp] { sums.merge({stamp, first.update}); };
    };
    EXPECT_THAT(merge_as({.version = 1}), is_refused_with("from the future"));
    EXPECT_THAT(merge_as({.batch = 1}), is_refused_with("from the future"));
    EXPECT_THAT(merge_as({.part = 1}), is_refused_with("receive() has not returned it"));
    sums.merge(first);
    EXPECT_THAT(merge_as(first.stamp), is_refused_with("merged already"));
    sums.merge_all();
    EXPECT_THAT(merge_as(first.stamp), is_refused_with("merged already"));
    sums.refine(grow);
    sums.refine(grow);
    EXPECT_THAT(merge_as(first.stamp), is_refused_with("too old"));
    EXPECT_THAT(sums.model(), ElementsAre(2, 0, 0));
  });
}

TEST(Versioned, AFailedBatchSettlesItsCountsAndLosesNoOther) {
  drive([](Pool& pool) {
    for (const bool deterministic : {false, true}) {
      Sums sums(pool, {0}, add, {.updates_per_batch = 2, .max_in_flight = 1, .deterministic = deterministic});
      sums.submit(ones, -1);
      sums.refine(grow);
      EXPECT_THAT([&] { sums.merge_until_refinable(); }, is_refused_with<drover::TaskError>("a bad batch"));
      EXPECT_TRUE(sums.may_refine());
      sums.submit(ones, 3);
      EXPECT_THAT([&] { sums.submit(ones, 2); },
                  is_refused_with<drover::TaskError>("yielded 3 updates, but updates_per_batch is 2"));
      sums.merge_all();
      EXPECT_THAT(sums.model(), ElementsAre(2, 2));
    }
  });
}

TEST(Versioned, WhatWouldHangOrReenterIsAnError) {
  drive([](Pool& pool) {
    Sums holder(pool, {0}, add, {.max_staleness = 0, .max_in_flight = 1});
    holder.submit(ones, 1);
    const drover::Stamped<Numbers> held = holder.receive().value();
    EXPECT_THAT([&] { holder.submit(ones, 1); }, is_refused_with("submit() would wait for ever"));
    EXPECT_THAT([&] { holder.merge_until_refinable(); }, is_refused_with("would wait for ever"));
    holder.merge(held);
    EXPECT_TRUE(holder.may_refine());

    Sums nested(pool, {0}, [&](Numbers&, const Numbers&, const Context&) { nested.refine(grow); });
    nested.submit(ones, 1);
    EXPECT_THAT([&] { nested.merge_all(); }, is_refused_with("while its merge_all() was under way"));
    EXPECT_EQ(nested.outstanding(), 0);
  });
}

TEST(Versioned, ACallbacksExceptionLosesNoUpdate) {
  drive([](Pool& pool) {
    Sums sums(pool, {0}, add);
    sums.submit(ones, 1).on_done([](auto&) { throw std::logic_error("from a callback"); });
    const auto wait = [&] {
      sums.merge_all();
      pool.wait_all();
    };
    EXPECT_THAT(wait, is_refused_with<std::logic_error>("from a callback"));
    sums.merge_all();
    EXPECT_THAT(sums.model(), ElementsAre(1));
  });
}

TEST(Versioned, LeavingEarlyCancelsTheBatches) {
  drive([](Pool& pool) {
    std::optional<Sums> sums(std::in_place, pool, Numbers{0}, add);
    const auto endless = [](const Numbers& model, int /*batch*/) {
      while (!drover::this_task::stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      return model;
    };
    sums->submit({.worker = 0}, endless, 0);
    const auto queued = sums->submit({.worker = 0}, endless, 1);
    EXPECT_EQ(pool.outstanding(), 2);
    sums.reset();
    EXPECT_TRUE(queued.cancel()) << "it started, after all";
  });
}

/// Counts the models that exist in this process, and how often one was packed or unpacked.
struct Counted {
  static inline std::atomic<int> alive = 0;
  static inline std::atomic<int> transfers = 0;

  Counted() { ++alive; }
  Counted(const Counted& other) : value(other.value) { ++alive; }
  Counted& operator=(const Counted&) = default;
  ~Counted() { --alive; }
  bool operator==(const Counted&) const = default;

  template <class Archive>
  void serialize(Archive& archive) {
    ++transfers;
    archive(value);
  }

  int value = 0;
};

using Counter = drover::Versioned<Counted, int, int>;

void count(Counted& model, int update, const drover::MergeContext<int>& /*context*/) {
  model.value += update;
}
void shift(Counted& model, const int& change) { model.value += change; }
int add_ten(Counted& model) {
  shift(model, 10);
  return 10;
}

std::vector<int> values_everywhere(Pool& pool, Counter& counter) {
  std::vector<int> values(static_cast<std::size_t>(pool.workers()));
  int worker = 0;
  for (int& value : values) {
    value =
        counter.submit_fixed({.worker = worker++}, [](const Counted& model) { return model.value; }).get();
  }
  return values;
}

// A leak makes this wait until the test's time limit.
void wait_until_at_most(Pool& pool, int models) {
  while (std::ranges::max(pool.everywhere([] { return Counted::alive.load(); })) > models) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(Versioned, OldVersionsAreFreedOnEveryProcess) {
  drive([](Pool& pool) {
    {
      Counter counter(pool, {}, count);
      for (int version = 1; version <= 20; ++version) {
        counter.submit([](const Counted&, int update) { return update; }, 0);
        counter.merge_all();
        if (version < 10) {
          counter.refine(add_ten);
        } else {
          EXPECT_TRUE(counter.refine(add_ten, shift));
        }
        EXPECT_THAT(values_everywhere(pool, counter), testing::Each(10 * version));
      }
      wait_until_at_most(pool, 3);  // The driver's own, the last whole one, and that one patched.
    }
    wait_until_at_most(pool, 0);
  });
}

TEST(Versioned, AChangeTravelsAloneOnlyWhenItGivesExactlyTheDriversModel) {
  drive([](Pool& pool) {
    Counter counter(pool, {}, count);
    const auto merge_a_one = [&] {
      counter.submit([](const Counted&, int update) { return update; }, 1);
      counter.merge_all();
    };
    const auto transfers = [&] { return pool.everywhere([] { return Counted::transfers.load(); }); };
    EXPECT_THAT(values_everywhere(pool, counter), testing::Each(0));
    EXPECT_EQ(counter.published().value, 0);
    const std::vector<int> before = transfers();

    for (int version = 1; version <= 15; ++version) {
      merge_a_one();
      const auto with_merges = [&](Counted& model) {
        add_ten(model);
        return model.value - counter.published().value;
      };
      EXPECT_TRUE(
          counter.refine(with_merges, [](Counted& model, const int& change) { model.value += change; }));
      EXPECT_THAT(values_everywhere(pool, counter), testing::Each(11 * version));
    }
    EXPECT_EQ(transfers(), before);

    EXPECT_FALSE(counter.refine(add_ten, shift));
    EXPECT_TRUE(counter.refine(add_ten, shift));
    merge_a_one();
    EXPECT_FALSE(counter.refine(add_ten, shift));
    EXPECT_THAT(values_everywhere(pool, counter), testing::Each(196));
  });
}

}  // namespace
