// A worker's child process has died.
//
// The task on top of its stack is to blame, unless it was killed to stop one further down. Tasks that waited
// beneath the culprit died through no fault of theirs and run again. When they submit the culprit again, it
// counts as having had its attempt, so they see the failure that they would have seen from another process.

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "runtime/root.hpp"

namespace drover::detail {
namespace {

using scheduler::Ending;

/// A task whose nested calls differ from one run to the next would otherwise run again for ever.
constexpr int most_reruns = 100;

std::uint64_t hash_of_call(const Task& task) {
  const std::span<const std::byte> bytes = task.cargo->arguments.span();
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), task.function);
}

bool has_timed_out(const Work& work) { return work.rules && work.rules->verdict == Ending::timeout; }

bool was_stopped(const Work& work) {
  return work.cancel_requested || (work.rules && work.rules->verdict != Ending::success);
}

}  // namespace

void Root::read_crash(int worker, MessageReader& in) {
  const std::string how(in.text());
  Reader steps(in.blob().bytes);
  auto stack = decode<std::vector<CrashStep>>(steps);
  const auto work_of = [this](AttemptId id) { return static_cast<Work*>(scheduler_.job_of(id)); };
  std::erase_if(stack, [&](const CrashStep& step) { return work_of(step.attempt) == nullptr; });
  auto culprit =
      std::ranges::find_if(stack, [&](const CrashStep& step) { return was_stopped(*work_of(step.attempt)); });
  if (culprit == stack.end() && !stack.empty()) --culprit;

  std::string beneath_text;
  if (culprit != stack.begin()) {
    // Only a nested task can be on top of another.
    const auto& task = static_cast<const Task&>(*work_of(culprit->attempt));
    beneath_text = fmt::format("shared its process with {}, which {}", task.label(), how);
    nested_crashes_[hash_of_call(task)] = {.kind = has_timed_out(task) ? Failure::timeout : Failure::crash,
                                           .text = has_timed_out(task) ? "ran past its timeout" : how,
                                           .worker = worker,
                                           .attempt_number = task.attempt_number};
  }
  forget_nested_of(worker);

  for (const AttemptId id : scheduler_.attempts()) {
    if (scheduler_.worker_of(id) != worker) continue;
    Work& work = *work_of(id);
    const auto step = std::ranges::find(stack, id, &CrashStep::attempt);
    const bool beneath = step < culprit;
    const bool blameless =
        beneath ? ++work.reruns <= most_reruns : step == stack.end() && !scheduler_.has_started(id);
    if (blameless && work.gang() == 0 && (!work.rules || work.rules->repeatable)) {
      scheduler_.returned(id);
      continue;
    }
    if (work.attempt == id && work.state != scheduler::Job::State::ended) work.on_start(*this, worker);
    work.note({.kind = Failure::crash, .text = beneath ? beneath_text : how, .worker = worker});
    work.on_failure(step != stack.end() ? step->item : 0);
    note_end(work, worker, nullptr, Failure::crash);
    scheduler_.failed(id);
  }

  // All that has been said to the dead child is void. Its parent drops everything until it gets this.
  posts_[worker] = {};
  scheduler_.resumed(worker);
  node_.send({.to = roster().address_of(worker), .channel = Channel::control});
}

/// Counts the attempts that the same call has had. Returns the last one's failure if it gets no more.
const Mishap* Root::recall_crash(Task& task) const {
  const auto crash =
      nested_crashes_.empty() ? nested_crashes_.end() : nested_crashes_.find(hash_of_call(task));
  if (crash == nested_crashes_.end()) return nullptr;
  const bool retries = task.rules && crash->second.attempt_number <= task.rules->retries;
  task.attempt_number = crash->second.attempt_number + (retries ? 1 : 0);
  return retries ? nullptr : &crash->second;
}

/// The futures that a worker held have gone with its process, and nobody is left to want those tasks.
void Root::forget_nested_of(int worker) {
  std::vector<TaskRef> orphans;
  std::erase_if(nested_, [&](const auto& entry) {
    if (entry.first >> task_counter_bits != static_cast<std::uint64_t>(worker) + 1) return false;
    orphans.push_back(entry.second);
    return true;
  });
  for (const TaskRef& orphan : orphans) {
    auto& task = static_cast<Task&>(*orphan.get());
    if (task.cargo) task.cargo->submitter = -1;
    if (task.failed()) look_at(*task.fault());
  }
  for (const TaskRef& orphan : orphans) scheduler_.cancel(static_cast<Task&>(*orphan.get()));
}

}  // namespace drover::detail
