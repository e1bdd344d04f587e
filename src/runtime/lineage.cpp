// How the root sees to it that no sum counts twice.

#include "runtime/lineage.hpp"

#include <algorithm>

#include "runtime/root.hpp"

namespace drover::detail {

bool Ancestor::is_replaced() const noexcept {
  return !is_final && (work == nullptr || work->state != scheduler::Job::State::assigned);
}

std::shared_ptr<Ancestor> Lineage::as_ancestor(Work& work, std::uint64_t item) {
  // A task that has timed out for the last time may still be running.
  if (work.state == scheduler::Job::State::ended) return parent_;
  std::shared_ptr<Ancestor>& ancestor = items_[item];
  if (!ancestor) ancestor = std::make_shared<Ancestor>(Ancestor{parent_, &work, item});
  return ancestor;
}

void Lineage::make_final(std::uint64_t first, std::uint64_t count) {
  for (auto item = items_.lower_bound(first); item != items_.end() && item->first < first + count;
       item = items_.erase(item)) {
    Ancestor& ancestor = *item->second;
    ancestor.is_final = true;
    ancestor.work = nullptr;
    // Or tasks that each submit the next would keep a chain as long as the run.
    while (ancestor.above && ancestor.above->is_final)
      ancestor.above = std::shared_ptr(ancestor.above->above);
  }
}

void Lineage::forget_attempt() noexcept {
  for (const auto& [item, ancestor] : items_) ancestor->work = nullptr;
  items_.clear();
}

void Root::trace_descent(Task& task, Work& parent, std::uint64_t item) const {
  const bool may_run_again = isolated_ || survives_losses_ || (parent.rules && parent.rules->retries > 0);
  if (may_run_again && !parent.lineage) parent.lineage = std::make_unique<Lineage>();
  if (parent.lineage) task.lineage = std::make_unique<Lineage>(parent.lineage->as_ancestor(parent, item));
}

/// A nested task may be refused, and a message may die with the rank that sent it.
bool Root::needs_consent(const Work& work, int process) const noexcept {
  return (work.lineage && work.lineage->parent()) || (survives_losses_ && process != 0);
}

/// Keeps the item and its ancestors from running again. If it is too late for that, because an ancestor has
/// been replaced, it cancels what that one has left behind and returns false.
bool Root::allow_sum(Work& work, std::uint64_t item) {
  std::vector<std::shared_ptr<Ancestor>> line;
  for (auto up = work.lineage ? work.lineage->parent() : nullptr; up; up = std::shared_ptr(up->above))
    line.push_back(up);
  const auto replaced = std::ranges::find_if(line.rbegin(), line.rend(), &Ancestor::is_replaced);
  if (replaced != line.rend()) {
    scheduler_.cancel(work);
    for (auto below = std::next(replaced); below != line.rend(); ++below) {
      if ((*below)->work != nullptr) scheduler_.cancel(*(*below)->work);
    }
    return false;
  }
  for (const auto& ancestor : line) {
    if (ancestor->work != nullptr) ancestor->work->on_unrepeatable(ancestor->item);
  }
  work.on_unrepeatable(item);
  return true;
}

void Root::read_sum(Work& work, int worker, MessageReader& in) {
  const bool allowed = allow_sum(work, in.get<std::uint64_t>());
  if (in.get<std::uint8_t>() == 0) return;
  Message reply{.to = roster().address_of(worker), .channel = Channel::consent};
  reply.body.put<std::uint8_t>(allowed ? 1 : 0);
  node_.send(std::move(reply));
}

}  // namespace drover::detail
