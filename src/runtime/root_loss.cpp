// What the root does when another rank has died.

#include <fmt/core.h>

#include "runtime/root.hpp"

namespace drover::detail {
namespace {

class LossNotice final : public Callback {
 public:
  LossNotice(std::shared_ptr<Root::LossCallback> callback, LostRank rank)
      : callback_(std::move(callback)), rank_(std::move(rank)) {}

  void run() override { (*callback_)(rank_); }

 private:
  std::shared_ptr<Root::LossCallback> callback_;
  LostRank rank_;
};

}  // namespace

void Root::on_lost(LossCallback callback) {
  if (!callback)
    throw Error("on_lost was given an empty callback. Give it a function that takes a LostRank.");
  const auto kept = std::make_shared<LossCallback>(std::move(callback));
  const Lock lock = node_.lock();
  loss_callbacks_.push_back(kept);
  for (int process = 1; process < std::ssize(roster().processes()); ++process) {
    if (node_.is_lost(process)) tell_of_loss(kept, process);
  }
}

void Root::tell_of_loss(std::shared_ptr<LossCallback> callback, int process) {
  post(std::make_unique<LossNotice>(std::move(callback),
                                    LostRank{process, roster().processes()[process].host}));
  due_.back().optional = true;
}

void Root::lost(int process) {
  const ProcessInfo& info = roster().processes()[process];
  for (const auto& callback : loss_callbacks_) tell_of_loss(callback, process);
  for (int slot = 0; slot < info.workers; ++slot) forget_nested_of(info.first_worker + slot);
  // Nothing says which of its attempts a worker was running, so the trace shows the first.
  std::vector<bool> noted(roster().workers().size());
  for (const AttemptId id : chronicle_ ? scheduler_.attempts() : std::vector<AttemptId>()) {
    const int worker = scheduler_.worker_of(id);
    if (roster().workers()[worker].rank != process || noted[worker]) continue;
    noted[worker] = true;
    chronicle_->ended(static_cast<Work&>(*scheduler_.job_of(id)), worker, nullptr, Failure::worker_lost);
  }
  for (int slot = 0; slot < info.workers; ++slot) scheduler_.lose(info.first_worker + slot);
  report(fmt::format("rank {} on {} was lost. The run goes on with {} of its {} workers.", process, info.host,
                     scheduler_.workers_alive(), roster().workers().size()));
}

/// What follows the name of a job that has ended for lack of workers.
std::string Root::describe_loss(const Work& work) const {
  constexpr int max_losses = scheduler::Scheduler::max_losses;
  const int alive = scheduler_.workers_alive();
  if (work.rules && work.rules->losses >= max_losses) {
    return fmt::format(
        "took {} ranks with it, and is not run again. If it crashes, set DROVER_ISOLATE=1 so that only the "
        "task fails",
        max_losses);
  }
  if (alive == 0) return "cannot run, because every worker was lost. Start the job again";
  if (work.gang() > 0) {
    return work.last_worker >= 0
               ? "failed as a whole, because a member of its team was lost with its rank"
               : fmt::format("needs a team of {}, but lost ranks have left {} of the workers", work.gang(),
                             alive);
  }
  if (work.pin != scheduler::no_worker && !work.dealt) {
    return fmt::format("is pinned to worker {}, which was lost with rank {}", work.pin,
                       roster().workers()[work.pin].rank);
  }
  return "was lost with its rank";
}

}  // namespace drover::detail
