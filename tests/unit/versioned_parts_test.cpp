#include <drover/detail/versioned_ledger.hpp>
#include <drover/error.hpp>
#include <drover/versioned_batches.hpp>
#include <drover/versioned_reindex.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <ranges>
#include <sstream>
#include <string>
#include <vector>

namespace drover {
namespace {

using detail::versioned::Ledger;
using testing::ElementsAre;

auto is_refused_with(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

/// Drives a ledger at random, beside a plain list of the outstanding updates.
class LedgerWalk {
 public:
  explicit LedgerWalk(unsigned seed)
      : random_(seed),
        options_{.updates_per_batch = 1 + random_() % 3,
                 .max_staleness = static_cast<int>(random_() % 4),
                 .max_in_flight = 1 + random_() % 6},
        ledger_(options_, 1) {}

  void step() {
    switch (random_() % 8) {
      case 0:
      case 1:
        submit();
        break;
      case 2:
      case 3:
        end_a_batch();
        break;
      case 4:
        refine();
        break;
      default:
        merge();
    }
    for (int staleness = -1; staleness <= options_.max_staleness + 1; ++staleness) {
      const auto count = std::ranges::count_if(
          outstanding_, [&](const Stamp& stamp) { return staleness_of(stamp) == staleness; });
      ASSERT_EQ(ledger_.outstanding(staleness), count);
    }
  }

  void finish() {
    while (!running_.empty()) end_a_batch();
    while (!received_.empty()) merge();
    EXPECT_THAT(outstanding_, testing::IsEmpty());
    EXPECT_EQ(ledger_.outstanding(), 0);
    EXPECT_TRUE(ledger_.may_refine());
  }

 private:
  [[nodiscard]] int staleness_of(const Stamp& stamp) const {
    return static_cast<int>(version_ - stamp.version);
  }

  template <class T>
  T take_any(std::vector<T>& from) {
    std::swap(from[random_() % from.size()], from.back());
    const T taken = from.back();
    from.pop_back();
    return taken;
  }

  void submit() {
    std::map<std::uint64_t, int> batches;
    for (const Stamp& stamp : outstanding_) ++batches[stamp.batch];
    ASSERT_EQ(ledger_.is_full(), batches.size() == options_.max_in_flight);
    if (ledger_.is_full()) return;
    running_.push_back(ledger_.open());
    for (std::size_t part = 0; part < options_.updates_per_batch; ++part) {
      outstanding_.push_back({version_, running_.back(), part});
    }
  }

  void end_a_batch() {
    if (running_.empty()) return;
    const std::uint64_t batch = take_any(running_);
    if (random_() % 10 == 0) {
      ledger_.fail(batch);
      std::erase_if(outstanding_, [batch](const Stamp& stamp) { return stamp.batch == batch; });
      return;
    }
    for (std::size_t part = 0; part < options_.updates_per_batch; ++part) {
      received_.push_back(ledger_.receive(batch));
    }
  }

  void refine() {
    const bool allowed = std::ranges::all_of(
        outstanding_, [&](const Stamp& stamp) { return staleness_of(stamp) + 1 <= options_.max_staleness; });
    ASSERT_EQ(ledger_.may_refine(), allowed);
    if (allowed) {
      ledger_.refine();
      ++version_;
    } else {
      ASSERT_THROW(ledger_.refine(), Error);
    }
  }

  void merge() {
    if (received_.empty()) return;
    const Stamp stamp = take_any(received_);
    ASSERT_EQ(ledger_.settle(stamp), staleness_of(stamp));
    ASSERT_LE(staleness_of(stamp), options_.max_staleness);
    ASSERT_EQ(std::erase(outstanding_, stamp), 1);
    merged_.push_back(stamp);
    ASSERT_THROW(ledger_.settle(merged_[random_() % merged_.size()]), Error);
  }

  std::mt19937 random_;
  VersionedOptions options_;
  Ledger ledger_;
  std::uint64_t version_ = 0;
  std::vector<std::uint64_t> running_;
  std::vector<Stamp> outstanding_, received_, merged_;
};

TEST(Ledger, InAnyOrderOfArrivalEachUpdateMergesOnceAndNoneIsStalerThanTheBound) {
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    LedgerWalk walk(seed);
    for (int step = 0; step < 200 && !HasFailure(); ++step) walk.step();
    walk.finish();
  }
}

TEST(Ledger, DeterministicModeRefusesAMergeOutOfTurn) {
  Ledger ledger({.updates_per_batch = 2, .deterministic = true}, 1);
  const std::uint64_t first = ledger.open();
  const std::uint64_t second = ledger.open();
  const std::vector stamps{ledger.receive(first), ledger.receive(first), ledger.receive(second)};
  EXPECT_THAT([&] { ledger.settle(stamps[1]); }, is_refused_with("update 0 of batch 0 comes first"));
  ledger.settle(stamps[0]);
  EXPECT_THAT([&] { ledger.settle(stamps[2]); }, is_refused_with("update 1 of batch 0 comes first"));
  EXPECT_EQ(ledger.outstanding(), 3);
}

TEST(Ledger, TheDefaultBoundFollowsTheWorkersUnlessDeterministic) {
  const auto bound = [](bool deterministic, int workers) {
    Ledger ledger({.deterministic = deterministic}, workers);
    while (!ledger.is_full()) ledger.open();
    return ledger.outstanding();
  };
  EXPECT_THAT((std::vector{bound(false, 1), bound(false, 50), bound(true, 1), bound(true, 50)}),
              ElementsAre(4, 200, 32, 32));
}

TEST(Ledger, ImpossibleOptionsAreRefusedByName) {
  EXPECT_THAT([] { Ledger({.updates_per_batch = 0}, 1); }, is_refused_with("updates_per_batch is 0"));
  EXPECT_THAT([] { Ledger({.updates_per_batch = SIZE_MAX}, 1); }, is_refused_with("from 1 to 1000000"));
  EXPECT_THAT([] { Ledger({.max_staleness = -1}, 1); }, is_refused_with("max_staleness is -1"));
  EXPECT_THAT([] { Ledger({.max_in_flight = 0}, 1); }, is_refused_with("max_in_flight is 0"));
}

TEST(Reindex, ValuesFollowTheirEntries) {
  std::vector<std::string> words{"a", "b", "c", "d"};
  const Reindex change = erase_and_append(words, {2, 0}, {"e"});
  EXPECT_THAT(words, ElementsAre("b", "d", "e"));
  EXPECT_THAT(change.carry(std::vector{1.0, 2.0, 3.0, 4.0}), ElementsAre(2, 4, 0));
  EXPECT_THAT(change.carry(std::vector{1.0, 2.0, 3.0, 4.0}, -1), ElementsAre(2, 4, -1));
  EXPECT_THAT(
      (std::vector{change.new_index(0), change.new_index(1), change.new_index(2), change.new_index(3)}),
      ElementsAre(std::nullopt, 0, std::nullopt, 1));
}

TEST(Reindex, AMistakeIsRefusedAndChangesNothing) {
  std::vector values{1, 2};
  EXPECT_THAT([&] { erase_and_append(values, {0, 2}, {3}); }, is_refused_with("entry 2 of a vector of 2"));
  EXPECT_THAT([&] { erase_and_append(values, {1, 1}, {3}); }, is_refused_with("listed twice"));
  EXPECT_THAT(values, ElementsAre(1, 2));
  EXPECT_THAT([&] { return Reindex(3, {}, 0).carry(values); }, is_refused_with("cannot carry 2 values"));
  EXPECT_THAT([] { return Reindex(3, {}, 1).new_index(3); }, is_refused_with("no entry 3"));
}

std::vector<std::vector<int>> all_of(std::ranges::input_range auto&& batches) {
  std::vector<std::vector<int>> result;
  for (std::vector<int>& batch : batches) result.push_back(std::move(batch));
  return result;
}

TEST(InBatches, OnlyTheLastBatchIsShortAndNoneIsEmpty) {
  using Lists = std::vector<std::vector<int>>;
  EXPECT_EQ(all_of(in_batches(std::vector{1, 2, 3, 4, 5}, 2)), (Lists{{1, 2}, {3, 4}, {5}}));
  EXPECT_EQ(all_of(in_batches(std::views::iota(0, 4), 2)), (Lists{{0, 1}, {2, 3}}));
  EXPECT_EQ(all_of(in_batches(std::views::iota(0, 0), 2)), Lists());
  EXPECT_THAT([] { in_batches(std::views::iota(0), 0); }, is_refused_with("at least 1"));
}

TEST(InBatches, ALiveStreamIsReadNoFurtherThanTheBatchAndCanBeResumed) {
  std::istringstream input("1 2 3 4 5");
  auto batches = in_batches(std::views::istream<int>(input), 2);
  EXPECT_THAT(*batches.begin(), ElementsAre(1, 2));
  EXPECT_EQ(input.tellg(), 3);
  EXPECT_THAT(all_of(batches), ElementsAre(ElementsAre(3, 4), ElementsAre(5)));
}

}  // namespace
}  // namespace drover
