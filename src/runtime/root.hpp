#pragma once

#include <drover/config.hpp>
#include <drover/detail/stream.hpp>
#include <drover/progress.hpp>
#include <drover/stats.hpp>

#include <atomic>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/chronicle.hpp"
#include "runtime/node.hpp"
#include "runtime/store.hpp"
#include "runtime/work.hpp"
#include "scheduler/scheduler.hpp"

namespace drover::detail {

class Flow;
struct NestedCall;

/// The gates that a job waits for.
struct Gates {
  std::vector<scheduler::Gate*> list;
  std::optional<Signal> failed;  ///< Stands in for a prerequisite that has failed already.
};

/// The root's service for tasks. It turns the workers' records and the driver's calls into the scheduler's
/// events, and the scheduler's instructions into records and resolved futures.
class Root final : public Service, public Host, private scheduler::Instructions {
 public:
  /// With `isolated`, the workers are child processes, which can be killed.
  Root(Node& node, Schedule schedule, std::size_t max_pending, bool isolated);
  Root(const Root&) = delete;
  Root& operator=(const Root&) = delete;
  ~Root() override;

  [[nodiscard]] Node& node() const noexcept { return node_; }
  [[nodiscard]] const Roster& roster() const noexcept override { return node_.roster(); }
  [[nodiscard]] const std::shared_ptr<Anchor>& anchor() const noexcept { return anchor_; }

  // For the driver's thread, without the node's lock. In root_driver.cpp.

  TaskRef submit(Call&& call, const TaskOptions* options, bool inline_result) override;
  std::vector<TaskRef> submit_everywhere(const Call& call, bool inline_result);
  void check_caller() const override;
  [[nodiscard]] Lock guard() override { return node_.lock(); }
  bool wait(Condition done, const Wait& how) override;
  [[nodiscard]] bool is_calm() const noexcept override {
    return !needs_driver_.load(std::memory_order_acquire);
  }
  void poll() override;
  void cancel(TaskState& task) override;
  int locate(TaskState& task) override;
  void on_done(TaskState& task, std::unique_ptr<Callback> callback) override;
  bool wait_one(Nanos deadline = never);
  void wait_all();
  void cancel_all();
  [[nodiscard]] std::size_t outstanding();
  [[nodiscard]] Store& store() noexcept { return store_; }
  [[nodiscard]] Schedule schedule() const noexcept;

  // Lost ranks. In root_loss.cpp.

  using LossCallback = std::function<void(const LostRank&)>;
  /// For the driver's thread, without the node's lock.
  void on_lost(LossCallback callback);
  void lost(int process) override;

  // Seeing a run. In root_counts.cpp.

  /// For the driver's thread, without the node's lock. The others need it.
  [[nodiscard]] Stats stats();
  [[nodiscard]] Progress progress() const;
  /// How many tasks lack nothing but a worker.
  [[nodiscard]] std::uint64_t backlog() const noexcept;
  /// When the pool started.
  [[nodiscard]] Nanos origin() const noexcept { return origin_; }
  /// Starts taking notes for a trace. Call it before the first task.
  Chronicle& keep_chronicle();
  void count_submitted(std::uint64_t tasks) noexcept { counts_.submitted += tasks; }
  void count_dropped(std::uint64_t tasks) noexcept { counts_.cancelled += tasks; }
  void count_ended(const Fault* fault, std::uint64_t tasks) noexcept;

  // The end of a run, on the driver's thread. In root_ending.cpp.

  /// After the driver has returned: completes all tasks, and prints what went wrong. Returns whether all is
  /// well.
  bool finish();
  /// After the driver has thrown: cancels all, and ends the job with `status` if a task will not stop.
  void abandon(int status);
  /// Why the run has been halted, and the status for that. The reason is null if it has not.
  [[nodiscard]] std::pair<const char*, int> halted();
  /// For a pool's destructor: cancels all, and waits for what is running.
  void close();

  // For services, with the node's lock.

  /// Cancels all, and has the driver's waits throw `Stopped`. `reason` must be a literal.
  void halt(const char* reason, int status);
  void open(Signal& signal) { scheduler_.open(signal); }
  void fail(Signal& signal) { scheduler_.fail(signal); }
  /// Counts a worker as stuck, because it waits for one that is. `wait` says so in a deadlock's message; an
  /// empty one undoes this.
  void park(int worker, std::string wait) {
    scheduler_.set_parked(worker, !wait.empty());
    posts_[worker].parked = std::move(wait);
  }
  /// Has the driver run `callback` in a call that waits, before those of tasks that end later.
  void post(std::unique_ptr<Callback> callback);
  /// Whether the driver has left, so that no callback will run.
  [[nodiscard]] bool is_ending() const noexcept { return ending_; }
  /// False also while the driver polls, or is in a wait that callbacks must wait for.
  [[nodiscard]] bool can_run_callbacks() const {
    return !ending_ && !polling_ && (waiter_ == nullptr || waiter_->wants_callbacks || waiter_->done());
  }

  void receive(Message& message) override;
  void settle() override;
  Nanos tick(Nanos time) override;

  // For tasks and maps, with the node's lock.

  [[nodiscard]] scheduler::Scheduler& scheduler() noexcept { return scheduler_; }
  [[nodiscard]] scheduler::Kind& kind_of(FunctionId function, std::uintptr_t address);
  /// Throws if a future or a handle is not this pool's, or an option is wrong. Needs no lock.
  void check_call(const Call& call, const TaskOptions* options) const;
  void collect_gates(std::span<const TaskRef> inputs, std::span<const Prerequisite> after, Gates& gates);
  void schedule(Work& work, std::span<scheduler::Gate* const> gates, AttemptId parent = no_attempt) {
    if (chronicle_) chronicle_->ready(work, std::nullopt);
    scheduler_.submit(work, gates, parent);
  }
  void end_task(Task& task, std::shared_ptr<Fault> fault);
  /// Tells the worker that submitted a nested task about it.
  void notify(Task& task, Record record);
  void add_flow(std::shared_ptr<Flow> flow);
  [[nodiscard]] std::uint64_t next_map_id() noexcept { return ++maps_; }
  /// Null if there is none.
  [[nodiscard]] Memo* memo() const noexcept { return memo_; }
  [[nodiscard]] FaultLog& faults() noexcept { return faults_; }
  /// Throws `Stopped` if the run is stopping.
  void check_running() const;

 private:
  /// What the root keeps for each worker.
  struct Post {
    Message outbox;
    std::uint64_t notices = 0;
    AttemptId waits_in = no_attempt;
    std::uint64_t awaited = 0;
    std::string parked;
  };
  struct Due {
    const TaskState* task;
    std::unique_ptr<Callback> callback;
    bool optional = false;  ///< Leaving it behind is no error.
  };
  struct Waiter {
    Condition done;
    const Wait& how;
    bool wants_callbacks;
    bool patient;  ///< It wakes by itself soon, and until then is not woken while the workers have plenty.
    std::shared_ptr<Fault> deadlock{};
  };

  [[nodiscard]] bool workers_have_plenty() const noexcept {
    return scheduler_.items_ready() > 0 && !scheduler_.has_idle_worker();
  }

  // root.cpp: records in, instructions out.
  void read_record(Record record, std::uint64_t id, int worker, MessageReader& in);
  void read_attempt_record(Record record, AttemptId id, int worker, MessageReader& in);
  void send(const scheduler::Assignment& assignment) override;
  void stop(scheduler::WorkerId worker, AttemptId attempt) override;
  void resolve(scheduler::Job& job, scheduler::Ending ending, const scheduler::Gate* cause) override;
  void retire(scheduler::Job& job) override;
  Message& outbox(int worker);
  void hand_out();
  bool screen();
  [[nodiscard]] std::shared_ptr<Fault> fault_of(const Work& work, scheduler::Ending ending,
                                                const scheduler::Gate* cause) const;
  [[nodiscard]] std::string place_of(int worker) const;

  // root_submit.cpp: new tasks.
  struct Origin {
    std::uint64_t id;
    std::shared_ptr<Value> store;
    int worker = -1;
  };
  Task& make_task(Call& call, const TaskOptions* options, bool inline_result, Origin origin);
  void start_task(Task& task, const Call& call, const TaskOptions* options, AttemptId parent);
  void submit_nested(AttemptId parent, int worker, MessageReader& in);
  [[nodiscard]] TaskRef nested_task(std::uint64_t id) const;

  // lineage.cpp
  void trace_descent(Task& task, Work& parent, std::uint64_t item) const;
  [[nodiscard]] bool needs_consent(const Work& work, int process) const noexcept;
  bool allow_sum(Work& work, std::uint64_t item);
  void read_sum(Work& work, int worker, MessageReader& in);

  // root_counts.cpp
  void unblocked(scheduler::Job& job, const scheduler::Gate& gate) override;
  /// Call it before the scheduler hears of the attempt's end.
  void note_end(const Work& work, int worker, const Timing* timing, std::optional<Failure> failure);

  // root_crash.cpp
  void read_crash(int worker, MessageReader& in);
  const Mishap* recall_crash(Task& task) const;
  void forget_nested_of(int worker);

  // root_driver.cpp
  bool wait(Lock& lock, Condition done, const Wait& how);
  void run_callback(Lock& lock);
  bool pump_is_due() noexcept;
  void pump_for_poll();
  void cancel_everything();

  // root_loss.cpp
  void tell_of_loss(std::shared_ptr<LossCallback> callback, int process);
  [[nodiscard]] std::string describe_loss(const Work& work) const;

  // root_ending.cpp
  void break_deadlock();
  [[nodiscard]] std::string describe_deadlock(const std::vector<scheduler::Job*>& jobs) const;
  [[nodiscard]] std::string describe_running() const;
  [[noreturn]] void end_by_force(Lock& lock, std::string_view why, int status);
  void wait_until_idle(Lock& lock, Nanos deadline);
  std::size_t drop_callbacks(Lock& lock);

  Node& node_;
  Memo* memo_ = static_cast<Memo*>(node_.service(Channel::memo));
  std::shared_ptr<Anchor> anchor_;
  std::size_t max_pending_;
  bool isolated_;
  bool survives_losses_ = node_.network() != nullptr && node_.network()->survives_losses();
  FunctionId functions_at_start_;
  scheduler::Scheduler scheduler_;
  std::map<std::pair<FunctionId, std::uintptr_t>, scheduler::Kind> kinds_;
  decltype(kinds_)::value_type* last_kind_ = nullptr;

  std::vector<Post> posts_;
  std::vector<int> unsent_;  ///< Workers whose outboxes have something.
  Handles kept_;             ///< For the next result.
  Timing timing_;            ///< For the next attempt that ends.
  std::unordered_map<std::uint64_t, TaskRef> nested_;
  std::unordered_map<std::uint64_t, Mishap> nested_crashes_;  ///< By a hash of the call.
  std::vector<std::shared_ptr<Flow>> flows_;
  Store store_;
  FaultLog faults_;
  Nanos origin_ = now();
  Stats counts_;
  std::unique_ptr<Chronicle> chronicle_;

  std::uint64_t tasks_ = 0;
  std::uint64_t maps_ = 0;
  std::uint64_t teams_ = 0;
  std::uint64_t endings_ = 0;
  std::size_t outstanding_ = 0;
  std::size_t reportable_pending_ = 0;
  std::size_t reportable_ended_ = 0;

  Bell bell_;
  Waiter* waiter_ = nullptr;
  std::deque<Due> due_;
  std::vector<std::shared_ptr<LossCallback>> loss_callbacks_;
  std::size_t callbacks_left_ = 0;
  std::atomic<bool> needs_driver_ = false;
  bool in_callback_ = false;
  bool polling_ = false;
  bool ending_ = false;      ///< The driver has left, so no callback may run.
  bool cancelling_ = false;  ///< Whatever is submitted is cancelled.
  const char* stopped_by_ = nullptr;
  int stop_status_ = 0;
  Nanos pumped_at_{0};
  Nanos clocked_at_{0};
  int submits_unclocked_ = 0;
};

}  // namespace drover::detail
