// What the root can tell about a run: statistics, progress, and notes for a trace.

#include "runtime/flow.hpp"
#include "runtime/root.hpp"

namespace drover::detail {

Stats Root::stats() {
  const Lock lock = node_.lock();
  pump_for_poll();
  Stats stats = counts_;
  stats.elapsed = now() - origin_;
  stats.bytes_sent = node_.bytes_sent();
  stats.bytes_received = node_.bytes_received();
  return stats;
}

void Root::count_ended(const Fault* fault, std::uint64_t tasks) noexcept {
  if (fault == nullptr) {
    counts_.succeeded += tasks;
  } else {
    (fault->error.kind() == Failure::cancelled ? counts_.cancelled : counts_.failed) += tasks;
  }
}

Progress Root::progress() const {
  std::optional<std::uint64_t> total = counts_.submitted - counts_.cancelled;
  for (const auto& flow : flows_) {
    const std::optional<std::uint64_t> unread = flow->unread();
    total = total && unread ? std::optional(*total + *unread) : std::nullopt;
  }
  return {.done = counts_.succeeded,
          .running = static_cast<std::uint64_t>(scheduler_.workers_busy()),
          .failed = counts_.failed,
          .total = total};
}

std::uint64_t Root::backlog() const noexcept {
  std::uint64_t tasks = scheduler_.items_ready();
  for (const auto& flow : flows_) tasks += flow->backlog();
  return tasks;
}

Chronicle& Root::keep_chronicle() {
  chronicle_ = std::make_unique<Chronicle>(roster(), origin_);
  return *chronicle_;
}

void Root::note_end(const Work& work, int worker, const Timing* timing, std::optional<Failure> failure) {
  WorkerStats& stats = counts_.workers[worker];
  const Work::Extent extent = work.extent();
  stats.tasks += extent.delivered + extent.count;
  constexpr double seconds_per_nano = 1e-9;  // Converting a duration would divide.
  if (timing != nullptr)
    stats.busy += Seconds(seconds_per_nano * static_cast<double>((timing->elapsed - timing->waited).count()));
  if (!chronicle_) return;
  if (work.rules && work.rules->verdict == scheduler::Ending::timeout) {
    failure = Failure::timeout;
  } else if (failure && work.cancel_requested) {
    failure = Failure::cancelled;
  }
  chronicle_->ended(work, worker, timing, failure);
}

void Root::unblocked(scheduler::Job& job, const scheduler::Gate& gate) {
  if (!chronicle_) return;
  const auto* task = static_cast<const Task*>(gate.job);
  chronicle_->ready(static_cast<Work&>(job), task != nullptr ? std::optional(task->id) : std::nullopt);
}

}  // namespace drover::detail
