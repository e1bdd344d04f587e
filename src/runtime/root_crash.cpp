// A worker's child process has died.

#include <fmt/core.h>

#include <algorithm>

#include "runtime/root.hpp"

namespace drover::detail {

void Root::read_crash(int worker, MessageReader& in) {
  const std::string_view how = in.text();
  Reader steps(in.blob().bytes);
  const auto stack = decode<std::vector<CrashStep>>(steps);
  forget_nested_of(worker);

  const Work* top =
      stack.empty() ? nullptr : static_cast<const Work*>(scheduler_.job_of(stack.back().attempt));
  const std::string culprit = top != nullptr ? top->label() : "a task nested in it";
  for (const AttemptId id : scheduler_.attempts()) {
    if (scheduler_.worker_of(id) != worker) continue;
    auto& work = static_cast<Work&>(*scheduler_.job_of(id));
    const auto step = std::ranges::find(stack, id, &CrashStep::attempt);
    const bool must_not_repeat = work.rules && !work.rules->repeatable;
    if (step == stack.end() && !scheduler_.has_started(id) && work.gang() == 0 && !must_not_repeat) {
      scheduler_.returned(id);
      continue;
    }
    if (work.attempt == id && work.state != scheduler::Job::State::ended) work.on_start(*this, worker);
    const bool beneath = step != stack.end() && id != stack.back().attempt;
    work.note({.kind = Failure::crash,
               .text = beneath ? fmt::format("shared its process with {}, which {}", culprit, how)
                               : std::string(how),
               .worker = worker});
    work.on_failure(step != stack.end() ? step->item : 0);
    scheduler_.failed(id);
  }

  // All that has been said to the dead child is void. Its parent drops everything until it gets this.
  posts_[worker] = {};
  scheduler_.resumed(worker);
  node_.send({.to = roster().address_of(worker), .channel = Channel::control});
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
