// How waits that can never end, and runs, come to an end.

#include <fmt/core.h>

#include <algorithm>

#include "runtime/flow.hpp"
#include "runtime/root.hpp"

namespace drover::detail {
namespace {

using scheduler::Job;

/// How long a task may take to notice that the driver has failed.
constexpr Nanos grace = 2s;
/// How long a task that has timed out may hold up the end of a run that is otherwise complete.
constexpr Nanos grace_after_timeout = 10s;
constexpr std::size_t most_lines = 8;

/// The gate of a service that a job still waits for, if there is one.
const Signal* awaited_signal(const Job& job) {
  if (job.state != Job::State::blocked) return nullptr;
  for (const scheduler::Need& need : job.rules->needs) {
    if (need.linked() && need.gate->job == nullptr) return static_cast<const Signal*>(need.gate);
  }
  return nullptr;
}

/// Lines of a message, of which only the first few are kept.
class Lines {
 public:
  template <class Make>
  void add(Make make) {
    if (count_++ < most_lines) text_ += "\n  " + make();
  }
  [[nodiscard]] std::string text() const {
    return count_ <= most_lines ? text_ : fmt::format("{}\n  and {} more", text_, count_ - most_lines);
  }

 private:
  std::string text_;
  std::size_t count_ = 0;
};

}  // namespace

std::string Root::describe_deadlock(const std::vector<Job*>& jobs) const {
  Lines waits;
  waits.add([&] {
    const auto* task = static_cast<const Task*>(waiter_->how.task);
    return fmt::format("the driver waits {}", task != nullptr ? "for " + task->label() : waiter_->how.what);
  });
  for (const Post& post : posts_) {
    if (!post.parked.empty()) {
      waits.add([&] { return post.parked; });
      continue;
    }
    const auto* work = static_cast<const Work*>(scheduler_.job_of(post.waits_in));
    if (work == nullptr) continue;
    waits.add([&] {
      const auto child = nested_.find(post.awaited);
      return fmt::format("{} waits for {} on {}", work->label(),
                         child != nested_.end() ? static_cast<const Task*>(child->second.get())->label()
                                                : "one of its nested tasks",
                         place_of(scheduler_.worker_of(post.waits_in)));
    });
  }
  Lines causes;
  for (const Job* job : jobs) {
    causes.add([&] {
      const Signal* signal = awaited_signal(*job);
      return fmt::format("{} waits for {}", static_cast<const Work*>(job)->label(),
                         signal != nullptr ? signal->name : "a worker that may run it");
    });
  }
  return fmt::format(
      "deadlock: nothing can ever run again.{}{}\nMake sure that some task provides what is waited for, and "
      "that a worker is left to run it.",
      waits.text(), causes.text());
}

/// Fails the jobs at the bottom of a deadlock. That reaches everything that waits for them.
void Root::break_deadlock() {
  std::vector<Job*> jobs = scheduler_.unassigned();
  const bool for_signals =
      std::ranges::any_of(jobs, [](const Job* job) { return awaited_signal(*job) != nullptr; });
  const bool nested_ready = std::ranges::any_of(jobs, [](const Job* job) {
    return job->state == Job::State::ready && job->rules && job->rules->family;
  });
  std::erase_if(jobs, [&](const Job* job) {
    if (nested_ready) return job->state != Job::State::ready || !job->rules || !job->rules->family;
    return for_signals ? awaited_signal(*job) == nullptr : job->state != Job::State::ready;
  });
  std::ranges::sort(jobs, {}, &Job::turn);
  std::string text = describe_deadlock(jobs);
  // The task that was to put a chunk is not known, but one that has failed is a likely suspect.
  if (const Fault* earlier = for_signals ? faults_.first_unseen() : nullptr) {
    text += fmt::format("\nBefore that, {}", earlier->error.what());
  }
  const auto deadlock = std::make_shared<Fault>(Failure::dependency, text);
  if (jobs.empty() && ending_) node_.abort(deadlock->error.what());
  // A task that is released may yet bring about what the driver waits for.
  if (!ending_ && (jobs.empty() || scheduler_.all_idle())) waiter_->deadlock = deadlock;
  faults_.add(deadlock);
  // Latest first, so that none has failed for another's sake by its turn.
  for (Job* job : jobs | std::views::reverse) {
    auto& work = static_cast<Work&>(*job);
    work.mishap = std::make_unique<Mishap>(
        Mishap{.kind = Failure::dependency,
               .text = fmt::format("did not run, because of a {}", deadlock->error.what()),
               .cause = deadlock});
    scheduler_.abandon(work);
  }
}

std::string Root::describe_running() const {
  Lines lines;
  for (const AttemptId id : scheduler_.attempts()) {
    lines.add([&] {
      return fmt::format("{} ({})", static_cast<const Work*>(scheduler_.job_of(id))->label(),
                         place_of(scheduler_.worker_of(id)));
    });
  }
  return lines.text();
}

void Root::end_by_force(Lock& lock, std::string_view why, int status) {
  const std::string message = fmt::format(
      "the job is ended by force, because {}:{}\nCheck this_task::stop_requested() in long tasks, or set "
      "DROVER_ISOLATE=1 so that they can be killed.",
      why, describe_running());
  lock.unlock();
  node_.end_run();
  lock.lock();
  node_.abort(message, status);
}

void Root::wait_until_idle(Lock& lock, Nanos deadline) {
  wait(lock, [&] { return outstanding_ == 0 && scheduler_.all_idle(); },
       {.deadline = deadline, .what = "for the last tasks"});
}

/// Destroys the callbacks that never ran, without the lock, and returns how many there were.
std::size_t Root::drop_callbacks(Lock& lock) {
  std::deque<Due> dropped = std::exchange(due_, {});
  auto loss_callbacks = std::exchange(loss_callbacks_, {});
  const std::size_t count =
      std::exchange(callbacks_left_, 0) - std::ranges::count_if(dropped, &Due::optional);
  needs_driver_ = false;
  reportable_ended_ = 0;
  ending_ = cancelling_ = false;
  stopped_by_ = nullptr;
  node_.settle();
  lock.unlock();
  dropped.clear();
  loss_callbacks.clear();
  lock.lock();
  return count;
}

void Root::halt(const char* reason, int status) {
  if (stopped_by_ != nullptr) return;
  stopped_by_ = reason;
  stop_status_ = status;
  needs_driver_ = cancelling_ = true;
  cancel_everything();
}

std::pair<const char*, int> Root::halted() {
  const Lock lock = node_.lock();
  return {stopped_by_, stop_status_};
}

bool Root::finish() {
  Lock lock = node_.lock();
  ending_ = true;
  for (const auto& flow : flows_) flow->cancel();
  wait(lock, [&] { return outstanding_ == 0 || stopped_by_ != nullptr; }, {.what = "for the last tasks"});
  if (stopped_by_ != nullptr) return false;
  const auto timed_out = [&](AttemptId id) { return scheduler_.job_of(id)->state == Job::State::ended; };
  for (wait_until_idle(lock, now() + grace_after_timeout); outstanding_ > 0 || !scheduler_.all_idle();
       wait_until_idle(lock, now() + grace_after_timeout)) {
    if (std::ranges::none_of(scheduler_.attempts(), timed_out)) continue;
    faults_.report_unseen();
    end_by_force(lock, "the run is over, and a task that timed out will not stop", 1);
  }
  const std::size_t callbacks = drop_callbacks(lock);
  if (callbacks > 0) {
    report(fmt::format(
        "the driver returned before {} callback{} had run. Call pool.wait_all() before the driver returns.",
        callbacks, callbacks == 1 ? "" : "s"));
  }
  return !faults_.report_unseen() && callbacks == 0;
}

void Root::abandon(int status) {
  Lock lock = node_.lock();
  ending_ = cancelling_ = true;
  cancel_everything();
  wait_until_idle(lock, now() + grace);
  if (!scheduler_.all_idle()) end_by_force(lock, "this still runs 2 s after being cancelled", status);
  drop_callbacks(lock);
  faults_.clear();
}

void Root::close() {
  Lock lock = node_.lock();
  ending_ = cancelling_ = true;
  cancel_everything();
  wait_until_idle(lock, now() + grace);
  if (!scheduler_.all_idle()) {
    report(
        fmt::format("a pool is being destroyed, and waits for what still runs:{}\n"
                    "Check this_task::stop_requested() in long tasks.",
                    describe_running()));
    wait_until_idle(lock, never);
  }
  drop_callbacks(lock);
  faults_.report_unseen();
}

}  // namespace drover::detail
