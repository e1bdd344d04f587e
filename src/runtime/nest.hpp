#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/records.hpp"
#include "runtime/task_state.hpp"

namespace drover::detail {

class Worker;

/// A worker's side of nested tasks. The root schedules them like any others, and tells the worker that
/// submitted one how it ended.
class Nest final : public Host {
 public:
  explicit Nest(Worker& worker);
  Nest(const Nest&) = delete;
  Nest& operator=(const Nest&) = delete;
  ~Nest() override;

  TaskRef submit(Call&& call, const TaskOptions* options, bool inline_result) override;
  void check_caller() const override;
  [[nodiscard]] Lock guard() override { return Lock(listeners_mutex_); }
  bool wait(Condition done, const Wait& how) override;
  [[nodiscard]] bool is_calm() const noexcept override { return true; }
  void poll() override;
  void cancel(TaskState& task) override;
  int locate(TaskState& task) override;
  void on_done(TaskState& task, std::unique_ptr<Callback> callback) override;
  [[nodiscard]] const Roster& roster() const noexcept override;

  /// From any thread: a record from the root about a nested task.
  void add_notice(Record record, std::uint64_t task, MessageReader& in);
  /// On the worker's thread: applies those records.
  void read_notices() {
    if (has_notices_.load(std::memory_order_acquire)) apply_notices();
  }

 private:
  struct Child;
  struct Notice {
    Record record = Record::located;
    std::uint64_t task = 0;
    std::int32_t worker = -1;
    Bytes result;
    std::shared_ptr<Fault> fault;
  };

  void apply_notices();
  void forget(const Child& child);
  void tell_root(Record record, std::uint64_t id);
  void check_own(const TaskRef& task) const;
  /// Runs a descendant, or makes sure that the root knows that this worker could. False if it ran none.
  bool help(const Wait& how, std::uint64_t& reported);

  Worker& worker_;
  std::shared_ptr<Anchor> anchor_;
  std::uint64_t first_id_;
  std::uint64_t submitted_ = 0;
  std::uint64_t notices_read_ = 0;

  Mutex listeners_mutex_;
  Mutex mutex_;  ///< Guards the two below.
  std::vector<Notice> notices_;
  std::unordered_map<std::uint64_t, Child*> children_;
  std::atomic<bool> has_notices_ = false;
};

/// A nested task's submission, as the root reads it.
struct NestedCall {
  struct Need {
    std::uint64_t task;
    std::uint64_t owner;
    std::uint64_t index;
    std::uint64_t channel;
  };

  std::uint64_t id = 0;
  std::uint64_t item = 0;  ///< The index of the item of a map that submits it.
  FunctionId function = 0;
  std::uint64_t address = 0;  ///< Only tells functions apart.
  bool inline_result = false;
  std::vector<std::uint64_t> inputs;
  std::vector<std::uint64_t> handles;
  std::string name;
  std::string version;
  double priority = 0;
  int retries = 0;
  std::optional<Seconds> timeout;
  std::optional<int> worker;
  std::optional<int> team;
  std::vector<Need> after;
};

}  // namespace drover::detail
