#pragma once

#include <drover/detail/slice.hpp>

#include <atomic>
#include <limits>
#include <memory>
#include <vector>

#include "runtime/records.hpp"
#include "runtime/sync.hpp"
#include "runtime/trail.hpp"

namespace drover::detail {

class Worker;

/// A service's state for one task, or for one item of a map.
class TaskHook {
 public:
  virtual ~TaskHook() = default;
  /// The task is about to wait for a nested task.
  virtual void before_wait() {}
  /// The task has returned, or has thrown `failure`. The root hears of it afterwards. If the task had not
  /// failed, an exception from here fails it.
  virtual void finish(const std::string* failure) = 0;
};

/// Orders that came in one message.
struct Batch {
  Message message;
  std::vector<Order> orders;
  std::size_t next = 0;
  Nanos begun = never;    ///< When the worker started on it.
  Nanos noticed = never;  ///< When the service thread first saw it wait.
};

/// An attempt on a worker's stack.
class Frame final : public Slice {
 public:
  Frame(Worker& worker, std::shared_ptr<Batch> batch, const Order& order, Frame* below);
  ~Frame() = default;

  [[nodiscard]] const Order& order() const noexcept { return order_; }
  [[nodiscard]] Worker& worker() const noexcept { return worker_; }
  /// The task, or the item that is running.
  [[nodiscard]] std::string label() const;
  [[nodiscard]] std::string_view label(std::span<char> room) const;
  /// The worker ids of its team in order of rank; empty if it has none.
  [[nodiscard]] std::vector<int> team() const;
  [[nodiscard]] bool stop_requested() const noexcept {
    const bool stop = stop_.load(std::memory_order_relaxed);
    if (stop) saw_stop_ = true;
    return stop;
  }

  /// The same for drover's own use: the task has not seen it, so its result is still a whole one.
  [[nodiscard]] bool is_stopping() const noexcept { return stop_.load(std::memory_order_relaxed); }

  /// The running task's hook of type `H`, made from `args` on first use.
  template <class H, class... Args>
  H& hook(Args&&... args) {
    for (const auto& each : hooks_) {
      if (auto* found = dynamic_cast<H*>(each.get())) return *found;
    }
    return static_cast<H&>(add_hook(std::make_unique<H>(std::forward<Args>(args)...)));
  }

  /// Tells the root that this task must not run again, because it is about to add to a sum. Throws if
  /// the root refuses that.
  void forbid_repeat();
  /// Tells the root that this task reads or writes something that changes, so that no later run skips it.
  void note_effect() {
    if (order_.watched && std::exchange(effect_item_, item()) != item()) report_effect();
  }

  std::byte* flat_results(std::size_t size) override;
  void commit(std::uint32_t items) override;

 private:
  friend Worker;
  friend class Nest;
  static constexpr std::uint32_t no_item = std::numeric_limits<std::uint32_t>::max();

  bool begin_slowly(std::uint32_t item) override;
  TaskHook& add_hook(std::unique_ptr<TaskHook> hook);
  void report_effect();
  void finish_hooks(const std::string* failure);
  [[nodiscard]] std::uint32_t item() const noexcept { return progress_->load(std::memory_order_acquire); }

  // These need the worker's mutex, and write to its outbox.
  [[nodiscard]] bool has_items_left() const noexcept { return count > 0 && shipped_ + 1 < end_; }
  /// Returns false if that has been done for the running item.
  bool report_unrepeatable(bool asks_consent = false);
  void give_back_unstarted();
  void ship_finished();
  void put_results(std::uint32_t until);
  void report_end(const std::string* failure, Nanos start, Nanos elapsed);

  Worker& worker_;
  std::shared_ptr<Batch> batch_;
  const Order& order_;
  Frame* below_;
  int depth_;
  std::atomic<bool> stop_;
  std::atomic<std::uint64_t> awaited_ = 0;  ///< The nested task that it waits for, which is stopped with it.
  Nanos waited_{0};
  mutable bool saw_stop_ = false;
  bool stall_reported_ = false;
  std::atomic<std::uint32_t> own_progress_ = 0;
  Trail::Step* step_ = nullptr;
  std::uint32_t unrepeatable_item_ = no_item;
  std::uint32_t consented_item_ = no_item;
  std::uint32_t effect_item_ = no_item;
  std::vector<std::unique_ptr<TaskHook>> hooks_;
  std::vector<bool*> leases_;

  // A slice's results: items before `shipped_` have gone, and those from `end_` on were given back.
  Writer results_;
  std::ptrdiff_t flat_size_ = -1;
  std::uint32_t shipped_ = 0;
  std::uint32_t committed_ = 0;
  std::uint32_t hooked_item_ = no_item;  ///< It is not finished before its hooks are.
  std::uint32_t end_;
};

}  // namespace drover::detail
