// What the command's driver keeps track of: output, the joblog, slots and hosts.

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <drover/error.hpp>
#include <random>

#include "cli/history.hpp"
#include "cli/output.hpp"
#include "cli/roster.hpp"

namespace drover::cli {
namespace {

using namespace std::chrono_literals;

struct Printer {
  explicit Printer(const OutputOptions& options, std::size_t patience = 1000)
      : output(
            options, [this](std::size_t stream, std::string_view bytes) { text[stream] += bytes; },
            patience) {}
  void begin(std::uint64_t job, bool last = true) {
    output.begin(job, std::to_string(job), last, std::nullopt);
  }
  void end(std::uint64_t job) {
    output.end(job, [this, job] { written.push_back(job); });
  }

  std::array<std::string, 2> text;
  std::vector<std::uint64_t> written;
  Output output;
};

TEST(Output, KeepsEachJobTogetherHoweverLittleMemoryItHas) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const bool keep_order = seed % 2 == 0;
    Printer printer({seed % 4 == 0 ? Buffering::line : Buffering::job, keep_order, false, {}}, 1 + seed);
    std::map<std::uint64_t, std::array<std::string, 2>> said;
    std::vector<std::uint64_t> running;
    while (said.size() < 20 || !running.empty()) {
      if (said.size() < 20 && running.size() < 4) {
        running.push_back(said.size() + 1);
        printer.begin(said.try_emplace(running.back()).first->first);
      }
      const std::uint64_t job = running[random() % running.size()];
      if (random() % 5 == 0) {
        printer.end(job);
        std::erase(running, job);
      } else {
        const std::size_t stream = random() % 2;
        const std::string bytes = std::to_string(random()) + std::string(random() % 50, '\n');
        said[job][stream] += bytes;
        printer.output.add(job, stream, bytes);
      }
    }
    ASSERT_EQ(printer.written.size(), 20U) << seed;
    if (keep_order) std::ranges::sort(printer.written);
    for (const std::size_t stream : {0U, 1U}) {
      std::string expected;
      for (const std::uint64_t job : printer.written) expected += said[job][stream];
      ASSERT_EQ(printer.text[stream], expected) << seed;
    }
  }
}

TEST(Output, ByLineHoldsBackOnlyAnUnfinishedLine) {
  Printer printer({Buffering::line, false, true, {}});
  printer.begin(1);
  printer.begin(2);
  printer.output.add(1, 0, "a\nb");
  printer.output.add(2, 0, "c\n");
  printer.output.add(1, 0, "d\ne");
  EXPECT_EQ(printer.text[0], "1\ta\n2\tc\n1\tbd\n");
  printer.end(1);
  EXPECT_EQ(printer.text[0], "1\ta\n2\tc\n1\tbd\n1\te");
}

TEST(Output, OfAnAttemptThatIsRepeatedIsDroppedHoweverLarge) {
  Printer printer({}, 2);
  printer.begin(1, false);
  printer.output.add(1, 0, "the first");
  printer.begin(1);
  printer.output.add(1, 0, "the second");
  printer.end(1);
  EXPECT_EQ(printer.text[0], "the second");
}

TEST(Output, ThatWaitsForAnUnfinishedJobIsPrintedAtAStop) {
  Printer printer({Buffering::job, true, false, {}});
  for (const std::uint64_t job : {1U, 2U, 3U}) printer.begin(job);
  printer.output.add(1, 0, "one");
  printer.output.add(2, 0, "two");
  printer.end(2);
  printer.end(3);
  EXPECT_EQ(printer.written, std::vector<std::uint64_t>{3});
  printer.output.flush();
  EXPECT_EQ(printer.text[0], "two");
  EXPECT_EQ(printer.written, (std::vector<std::uint64_t>{3, 2}));
}

TEST(Joblog, CutAtAnyByteKeepsItsWholeRecordsAndGoesOn) {
  const std::vector<Record> records{{1, ":", 1.5, 0.25, 7, 0, 0, "a\tb\nc", {}},
                                    {2, "h", 2, 1, 0, -1, 15, "d", 42}};
  std::string name;
  const Fd file = open_temporary(name);
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  std::vector<off_t> ends;
  for (off_t cut = 0; ends.empty() || cut <= ends.back(); ++cut) {
    ends.clear();
    for (const Joblog log(path, {}); const Record& record : records) {
      log.write(record);
      ends.push_back(::lseek(file.get(), 0, SEEK_END));
    }
    ASSERT_EQ(::ftruncate(file.get(), cut), 0);
    std::vector<Record> expected(records.begin(), records.begin() + (cut >= ends[0]) + (cut >= ends[1]));
    Joblog(path, [](Record&&) {}).write(expected.emplace_back(records[0]));
    std::vector<Record> found;
    read_joblog(path, [&](Record&& record) { found.push_back(std::move(record)); });
    ASSERT_TRUE(found == expected) << cut;
  }
}

TEST(History, HasEveryJobSucceedOnceThroughEditsFailuresAndKills) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::vector<Record> log;
    std::string list;
    std::string succeeded;
    for (int run = 0; run <= 7; ++run) {
      History history;
      for (Record record : log) history.add(std::move(record));
      history.seal();
      if (run == 7) {
        ASSERT_EQ(history.size(), list.size()) << seed;
        ASSERT_TRUE(history.failures().empty()) << seed;
        break;
      }
      for (int more = 0; more < 3; ++more) list += static_cast<char>('a' + random() % 4);
      if (random() % 2 == 0) std::ranges::shuffle(list, random);
      for (std::size_t index = 0; index < list.size(); ++index) {
        const std::string command{list[index]};
        const History::Match match = history.claim(job_key(command, {}), index + 1);
        const int fate = run == 6 ? 0 : static_cast<int>(random() % 3);
        if ((match.known && match.failure == nullptr) || fate == 2) continue;
        log.push_back({match.number, ":", 0, 0, 0, fate, 0, command, {}});
        if (fate == 0) succeeded += command;
      }
    }
    ASSERT_TRUE(std::ranges::is_permutation(succeeded, list)) << seed;
  }
}

TEST(Slots, ShareAHostsCoresAndGpusEvenlyAmongItsRanks) {
  const Share low{{0, 1, 2}, {"4", "5", "6"}, false, 9};
  const Share high{{4, 5}, {"4", "5", "6"}, false, 9};
  const Share small{{0}, {"0"}, false, 9};
  const std::vector<Offer> offers{{0, 0, "a", low}, {1, 0, "a", low}, {2, 1, "a", high}, {3, 2, "b", small}};
  const std::vector<Slot> slots = plan_slots(offers, {2, 1});
  ASSERT_EQ(slots.size(), 2U);
  EXPECT_EQ(slots[0].cores, (std::vector{0, 1}));
  EXPECT_EQ(slots[1].cores, (std::vector{2, 4}));
  EXPECT_EQ(slots[1].worker, 2);
  EXPECT_EQ(slots[0].gpus.at(0) + slots[1].gpus.at(0), "45");
  EXPECT_EQ(plan_slots(offers, {}).size(), 4U);
  EXPECT_THROW(plan_slots(offers, {6, 0}), Error);
  EXPECT_THROW(plan_slots(offers, {0, 4}), Error);
}

TEST(Slots, CountAGpuForEachRankThatHasItsOwn) {
  const Share own{{0}, {"0"}, true, 1};
  EXPECT_EQ(plan_slots({{0, 0, "a", own}, {1, 1, "a", own}}, {0, 1}).size(), 2U);
}

struct Simulated {
  std::uint64_t failed = 0;
  std::string warnings;
};

/// Runs jobs on the hosts a and b. A success takes a minute, and a failure no time.
Simulated simulate(std::uint64_t jobs, const std::function<bool(const std::string&, std::uint64_t)>& fails) {
  Roster roster({{0, "a", {}, {}}, {1, "b", {}, {}}, {2, "a", {}, {}}, {3, "b", {}, {}}});
  Simulated result;
  std::multimap<Clock::time_point, std::tuple<std::size_t, std::uint64_t, bool>> running;
  Clock::time_point now;
  for (std::uint64_t job = 1; job <= jobs || !running.empty();) {
    if (const auto slot = roster.find(now, std::nullopt); slot && job <= jobs) {
      roster.occupy(*slot, now);
      const bool ok = !fails(roster.slot(*slot).host, job);
      running.emplace(now + (ok ? 60s : 0s), std::tuple(*slot, job++, ok));
    } else if (running.empty() || running.begin()->first > now) {
      now += 1s;
    } else {
      const auto [index, number, ok] = running.extract(running.begin()).mapped();
      result.failed += ok ? 0 : 1;
      result.warnings += roster.release(index, number, ok, ok ? 60s : 0s, now);
    }
  }
  return result;
}

TEST(Hosts, OneThatFailsEveryJobAtOnceLosesFewBeforeItIsBarred) {
  for (const std::uint64_t breaks_at : {0U, 500U}) {
    const Simulated run = simulate(
        1000, [&](const std::string& host, std::uint64_t job) { return host == "b" && job > breaks_at; });
    EXPECT_LE(run.failed, 12U);
    EXPECT_NE(run.warnings.find("host b"), std::string::npos);
  }
}

TEST(Hosts, AreNotBlamedForJobsThatFailAnywhere) {
  std::mt19937 random(1);
  for (const unsigned percent : {10U, 50U, 90U, 100U}) {
    EXPECT_EQ(
        simulate(5000, [&](const std::string&, std::uint64_t) { return random() % 100 < percent; }).warnings,
        "");
  }
  EXPECT_EQ(simulate(2000, [](const std::string&, std::uint64_t job) { return job % 500 > 400; }).warnings,
            "");
}

TEST(Hosts, ARetryWaitsForAnotherOne) {
  Roster roster({{0, "a", {}, {}}, {1, "b", {}, {}}});
  EXPECT_EQ(roster.find({}, 0), 1U);
  roster.occupy(1, {});
  EXPECT_EQ(roster.find({}, 0), std::nullopt);
  roster.lose(1);
  EXPECT_EQ(roster.find({}, 0), 0U);
}

}  // namespace
}  // namespace drover::cli
