#pragma once

// What the root and the workers say to each other on the channel `tasks`.

#include <drover/detail/registry.hpp>
#include <drover/task_options.hpp>

#include <cstdint>
#include <string>
#include <string_view>

#include "scheduler/job.hpp"
#include "transport/clock.hpp"
#include "wire/message.hpp"

namespace drover::detail {

using scheduler::AttemptId;
using scheduler::no_attempt;

/// Each record is its kind, an id, and then the fields listed here.
enum class Record : std::uint8_t {
  // To a worker, about an attempt.
  order,  ///< See `Order`.
  stop,
  // To a worker, about a task that it submitted.
  located,    ///< The worker that runs it.
  succeeded,  ///< Its worker, and its result.
  broke,      ///< Its worker, its `Failure`, the message.

  // To the root, about an attempt.
  started,
  stalled,
  keep,     ///< The handles in the next result.
  partial,  ///< How many more items are done, and their results.
  trim,     ///< The index of the first item that is given back.
  timing,   ///< When the next attempt to end had started, and how long it waited. Left out if nobody asks.
  done,     ///< Nanoseconds, and the result or the remaining results.
  failed,   ///< Nanoseconds, and what was thrown. For items, by the first that is not done.
  returned,
  unrepeatable,  ///< The index of the item that must not run again, and whether it waits for consent.
  effect,        ///< The index of the item that has touched something that changes.
  submit,        ///< The nested task's id and call.
  waiting,       ///< See `Waiting`.
  resumed,
  curtailed,  ///< It has seen a request to stop, so its result may be a partial one.
  crashed,    ///< From the parent of a child process: how that died, and its stack as `CrashStep`s.
  // To the root, about a nested task.
  release,  ///< Whether its failure was seen.
  cancel,
  locate,
};

inline void put_record(Message& message, Record record, std::uint64_t id) { message.body.put(record, id); }

/// How an attempt spent its time.
struct Timing {
  Nanos start{0};  ///< On its worker's clock.
  Nanos elapsed{0};
  Nanos waited{0};  ///< For nested tasks, which may have run on its stack meanwhile.
};

struct CrashStep {
  AttemptId attempt = no_attempt;
  std::uint32_t item = 0;  ///< Counted from the first in the order.
};

struct Waiting {
  std::uint64_t notices = 0;  ///< How many records about its nested tasks the worker has read.
  std::uint64_t awaited = 0;  ///< The task, or 0 for any of several.
  std::int32_t depth = 0;
  std::int32_t timed = 0;
};

/// An order to run a task, or consecutive items of a map. Its views point into what it was made from.
struct Order {
  AttemptId attempt = no_attempt;
  std::uint64_t task = 0;
  FunctionId function = 0;
  bool movable = false;        ///< Another worker may run it instead.
  bool announce = false;       ///< The root wants to know when it starts.
  bool watched = false;        ///< The root wants to know of its effects.
  bool traced = false;         ///< The root wants to know when it ran.
  bool stopped = false;        ///< Set by the worker, for a member of a team, which starts all the same.
  bool needs_consent = false;  ///< Before it adds to a sum, it waits for the root on `Channel::consent`.
  Blob arguments;

  std::uint32_t count = 0;  ///< Of items; 0 for a task.
  std::uint64_t first = 0;
  std::uint64_t setup = 0;

  std::int32_t attempt_number = 1;
  AttemptId host = no_attempt;
  std::uint64_t store = 0;
  std::string_view name;
  std::uint64_t team_key = 0;       ///< The same for all members, and higher for each team that starts.
  std::span<const std::byte> team;  ///< The members' ids, as `int`s.

  void write(Message& message) const;
  static Order read(AttemptId attempt, MessageReader& in);
};

/// Nested tasks get their ids from the worker that submits them, which stands above these bits.
inline constexpr unsigned task_counter_bits = 40;

/// What messages call a task, or `count` items of a map from `first` on.
std::string work_label(std::uint64_t id, std::string_view name, std::uint64_t first = 0,
                       std::uint64_t count = 0);
/// The same without allocating, cut to fit `room`.
std::string_view write_label(std::span<char> room, std::uint64_t id, std::string_view name,
                             std::uint64_t first, std::uint64_t count);
inline constexpr std::size_t longest_label = 256;

/// Throws if the options make no sense, or ask for workers that the pool lacks.
void check_options(const TaskOptions& options, int workers);

}  // namespace drover::detail
