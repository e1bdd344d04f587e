#pragma once

#include <atomic>
#include <deque>

#include <memory>
#include <optional>
#include <vector>

#include "runtime/frame.hpp"
#include "runtime/locals.hpp"
#include "runtime/machine.hpp"
#include "runtime/nest.hpp"
#include "runtime/port.hpp"
#include "runtime/service.hpp"
#include "runtime/thread.hpp"

namespace drover::detail {

/// A thread that runs the orders that the root sends it.
class Worker final : public Service, public Port {
 public:
  /// `trail` is for a worker in a child process.
  Worker(Node& node, int slot, WorkerSetup placement, Trail* trail = nullptr);
  ~Worker() override;

  /// The calling thread's worker, or null.
  static Worker* current() noexcept;
  /// The calling thread's task. Throws an error that names `caller` if there is none.
  static Frame& current_frame(const char* caller);

  [[nodiscard]] const WorkerInfo& info() const noexcept { return info_; }
  [[nodiscard]] Frame* frame() const noexcept override { return top_; }
  [[nodiscard]] Nest& nest() noexcept { return nest_; }
  void* lease(Value& recipe) { return locals_.lease(recipe, top_->leases_); }

  void receive(Message& message) override;
  /// Ships finished results, and gives back what a slow task would trap.
  Nanos tick(Nanos time) override;
  void released(std::uint64_t value) override;
  void forbid_repeat() override;
  void lost(int /*process*/) override { wake(); }

 private:
  friend Frame;
  friend Nest;

  void work();
  /// Runs the next order if there is one, and returns whether there was.
  bool run_next(Nanos& time);
  void run(Frame& frame);
  /// Tells the other members that this one has returned. Of a failure they hear through the root, which so
  /// has the first cause before any of its consequences.
  void leave_team(const Frame& frame);
  /// Drops the message if its team has ended on this worker.
  void deliver_to_team(Message&& message);
  const EntryPoint& entry(FunctionId function);
  void flush();
  /// Sends the outbox. Needs the node's lock.
  void before_send() override;

  // These need `mutex_`.
  void stop(std::vector<AttemptId>& attempts);
  template <class Predicate>
  bool give_back(Predicate unwanted);
  /// Gives back all that may not run on top of the waiting task. Returns whether there was any.
  bool clear_for_wait();

  const WorkerInfo& info_;
  Trail* trail_;

  Mutex mutex_;  ///< Guards the queue, the stack of frames, and the outbox. Taken after the node's lock.
  std::deque<std::shared_ptr<Batch>> queue_;
  Frame* top_ = nullptr;
  std::uint64_t last_team_key_ = 0;
  Message outbox_;
  std::atomic<bool> quit_ = false;

  Nanos flushed_at_{0};
  Buffer spare_result_;
  std::vector<EntryPoint> entries_;
  Locals locals_;
  Nest nest_;
  std::optional<Thread> thread_;
};

}  // namespace drover::detail
