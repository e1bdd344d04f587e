// Seeded runs of the real scheduler against simulated workers and faults.
// SIMULATOR_SEED=N replays one seed; SIMULATOR_SEEDS=N runs that many instead of the usual number.

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "unit/simulator_root.hpp"

namespace {

/// Prepared ahead, because a signal handler cannot format it.
std::string replay_hint;

void print_replay_hint() { std::ignore = write(STDERR_FILENO, replay_hint.data(), replay_hint.size()); }

void report_crash(int signal) {
  print_replay_hint();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// Most seeds are small, where the rare meetings happen. One in a thousand has 10,000 workers.
void simulate(std::uint64_t seed, simulator::Tally& tally) {
  simulator::Dice dice(~seed);
  int workers = 1 + dice.below(dice.percent(70) ? 4 : 12);
  int tasks = 1 + dice.below(30);
  if (seed % 100 == 0) {
    workers = seed % 1000 == 0 ? 10'000 : 20 + dice.below(300);
    tasks = workers + dice.below(workers / 2);
  }
  simulator::Simulation(seed, workers, tasks, tally).run();
}

std::uint64_t setting(const char* name, std::uint64_t usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : usual;
}

TEST(Simulator, EveryJobEndsOnceAndByTheRulesWhateverGoesWrong) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT}) std::signal(signal, report_crash);
  const std::uint64_t only = setting("SIMULATOR_SEED", 0);
  const std::uint64_t last = only != 0 ? only : setting("SIMULATOR_SEEDS", 3000);
  simulator::Tally tally;
  int failures = 0;
  for (std::uint64_t seed = only != 0 ? only : 1; seed <= last && failures < 10; ++seed) {
    replay_hint = "Replay with SIMULATOR_SEED=" + std::to_string(seed) + "\n";
    try {
      simulate(seed, tally);
    } catch (const std::logic_error& error) {
      ++failures;
      ADD_FAILURE() << error.what() << ". " << replay_hint;
    }
  }
  if (only != 0 || failures > 0) return;
  for (const char* event : {"success", "failure", "timeout", "cancelled", "dependency", "lost", "retry",
                            "queued", "returned", "late", "stacked", "gang", "deadlock"}) {
    EXPECT_GT(tally[event], 0) << "no seed reached: " << event;
    RecordProperty(event, tally[event]);
  }
}

}  // namespace

/// AddressSanitizer calls this before its report.
extern "C" void __asan_on_error() { print_replay_hint(); }  // NOLINT(readability-identifier-naming)
