#pragma once

// What the simulated root and workers share: the clock, the dice, the channels, and the truth about tasks.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <queue>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "scheduler/scheduler.hpp"

namespace simulator {

using namespace drover::scheduler;

using Time = std::int64_t;  // In microseconds.
inline constexpr int no_task = -1;

inline void require(bool holds, const char* rule, int task = no_task) {
  if (!holds) throw std::logic_error(rule + (task == no_task ? "" : " (task " + std::to_string(task) + ")"));
}

/// The standard's distributions differ between libraries, and a seed must mean the same everywhere.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  int below(std::size_t bound) { return static_cast<int>(engine_() % bound); }
  bool percent(int chance) { return chance > 0 && below(100) < chance; }
  /// From 1 to `most`, with small values as likely as large ones are rare.
  int spread(int most) { return 1 + below(1 + (most - 1) / (1 << 2 * below(4))); }
  /// Each scenario leaves out about half of the features, because some faults hide behind others.
  int sometimes(int most) { return percent(50) ? spread(most) : 0; }

 private:
  std::mt19937_64 engine_;
};

/// What a seed stands for. Most fields are chances, in percent.
struct Scenario {
  Scenario(Dice& dice, int worker_count, int task_count)
      : workers(worker_count),
        tasks(task_count),
        per_process(dice.spread(4)),
        latency(dice.spread(3000)),
        round_robin(dice.percent(25)) {
    for (int* chance : {&slow, &pins, &priorities, &edges, &signals, &gangs, &batches, &failures, &timeouts,
                        &cancels, &echoes}) {
      *chance = dice.sometimes(60);
    }
    nesting = dice.percent(60) ? 10 + dice.below(50) : 0;
    nested_demands = dice.percent(40);
    deaths = dice.sometimes(5);
  }

  int workers, tasks, per_process, latency;
  bool round_robin;
  int slow = 0, pins = 0, priorities = 0, edges = 0, signals = 0, gangs = 0, batches = 0, failures = 0;
  int timeouts = 0, cancels = 0, echoes = 0, nesting = 0;
  bool nested_demands = false;  ///< Nested tasks have pins and gangs too, so real deadlocks are possible.
  int deaths = 0;               ///< A count.
};

/// Freed when it is retired, and overwritten first, so that a later use shows even without a sanitizer.
struct TrackedJob final : Job {
  static void* operator new(std::size_t size) { return ::operator new(size); }
  static void operator delete(void* memory) {
    std::memset(memory, 0xDD, sizeof(TrackedJob));
    ::operator delete(memory);
  }
  int task = no_task;
};

struct Task {
  // What it asks for.
  int kind = 0, priority = 0, pin = no_worker, gang = 0, items = 1, retries = 0, signal = -1;
  Time timeout = 0;
  std::vector<int> after;
  int parent = no_task, submitter = no_worker, depth = 0;
  AttemptId parent_attempt = no_attempt;

  // What the root has seen.
  std::unique_ptr<TrackedJob> job;
  std::optional<Ending> ending;
  int place = 0;  ///< In the order of submission, from 1.
  int held = 0, successes = 0, last_worker = no_worker, last_attempt_number = 1;
  bool cancelled = false, abandoned = false, threw = false, unrepeatable = false;

  // What has really happened.
  int running = 0;
  AttemptId running_key = no_attempt;
  bool submitter_knows = false;
};

struct Order {
  AttemptId attempt, host;
  AttemptId key;  ///< The same for all members of a gang.
  int task, items;
  bool movable;
  bool stopped = false;
};

struct Record {
  enum class Type : std::uint8_t {
    order,
    stop,
    notice,
    started,
    stalled,
    done,
    failed,
    returned,
    trim,
    unrepeatable,
    submit,
    cancel,
    waiting,
    resumed,
  };
  Type type;
  AttemptId attempt = no_attempt;
  std::int64_t number = 0;  ///< A task, a time, a count of items or a depth.
  int notices = 0;
  bool timed = false;
  Order order{};
};
using Message = std::vector<Record>;

/// One direction between the root and a worker. Messages take random times, and never overtake.
struct Channel {
  Message outbox;
  std::queue<Message> in_flight;
  Time last_arrival = 0;
};

struct Event {
  enum class Type : std::uint8_t {
    to_root,
    to_worker,
    wake,
    tick,
    timer,
    echo,
    submit,
    cancel,
    signal,
    death,
    loss,  // These come from outside the farm.
  };
  Type type;
  int subject;
};

/// The members of one start of a gang.
struct Gathering {
  std::vector<WorkerId> members;
  std::size_t arrived = 0;
};

struct World {
  World(std::uint64_t seed, int workers, int task_count) : dice(seed), scenario(dice, workers, task_count) {}

  void after(Time delay, Event::Type type, int subject = 0) {
    events.emplace(now + delay, Event{type, subject});
  }

  void flush(Channel& channel, Event::Type type, WorkerId worker) {
    if (channel.outbox.empty()) return;
    channel.in_flight.push(std::exchange(channel.outbox, {}));
    channel.last_arrival = std::max(channel.last_arrival, now + dice.spread(scenario.latency));
    after(channel.last_arrival - now, type, worker);
  }

  /// Adds a task that may depend on some of `earlier`.
  int invent(const std::vector<int>& earlier, int depth) {
    Task& task = tasks.emplace_back();
    task.depth = depth;
    task.kind = dice.below(3);
    const bool may_demand = depth == 0 || scenario.nested_demands;
    if (may_demand && dice.percent(scenario.gangs / 2)) {
      task.gang = dice.spread(std::min(scenario.workers, 64));
    } else if (may_demand && dice.percent(scenario.pins)) {
      task.pin = dice.below(scenario.workers);
    }
    if (depth == 0 && task.gang == 0 && dice.percent(scenario.batches)) task.items = dice.spread(12);
    if (dice.percent(scenario.priorities)) task.priority = dice.below(5) - 2;
    if (dice.percent(scenario.timeouts)) task.timeout = dice.spread(20'000);
    if (dice.percent(scenario.signals / 2)) task.signal = dice.below(signal_count);
    task.retries = dice.sometimes(4);
    while (!earlier.empty() && dice.percent(scenario.edges)) {
      task.after.push_back(earlier[earlier.size() - dice.spread(static_cast<int>(earlier.size()))]);
    }
    return static_cast<int>(tasks.size()) - 1;
  }

  [[nodiscard]] bool descends(int task, AttemptId ancestor) const {
    for (; task != no_task; task = tasks[task].parent) {
      if (tasks[task].parent_attempt == ancestor) return true;
    }
    return false;
  }

  static constexpr int signal_count = 4;

  Dice dice;
  Scenario scenario;
  Time now = 0;
  std::multimap<Time, Event> events;
  std::deque<Task> tasks;
  std::array<Gate, signal_count> signals;
  std::map<AttemptId, Gathering> gatherings;
  int stacked = 0;  ///< How often a task ran on top of a waiting one.
};

}  // namespace simulator
