#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/lineage.hpp"
#include "runtime/memo.hpp"
#include "runtime/records.hpp"
#include "runtime/task_state.hpp"
#include "runtime/value.hpp"
#include "scheduler/job.hpp"

namespace drover::detail {

class Root;

/// Why an attempt failed, kept until the scheduler says whether there will be another.
struct Mishap {
  Failure kind = Failure::exception;
  std::string text;  ///< What follows the task's name, such as "threw int: 3".
  int worker = -1;
  int attempt_number = 0;
  std::shared_ptr<Fault> cause{};
};

/// A job as the root sees it: a task, or a piece of a map.
struct Work : scheduler::Job {
  /// Which tasks it stands for.
  struct Extent {
    std::uint64_t id = 0;
    std::string_view name;
    std::optional<std::uint64_t> first{};  ///< In a map, the index of its first item without a result.
    std::uint64_t count = 1;               ///< From there on.
    std::uint64_t delivered = 0;           ///< The items before that, which the current attempt has done.
  };

  virtual ~Work() = default;

  [[nodiscard]] virtual Extent extent() const noexcept = 0;
  [[nodiscard]] std::string label() const;
  /// Fills in what is its own in an order, and sends `process` the values that it needs.
  virtual void describe(Order& order, ValueTable& values, int process) = 0;
  [[nodiscard]] virtual std::shared_ptr<Value> store() const = 0;

  /// The attempt is known to have started on `worker`.
  virtual void on_start(Root& /*root*/, int /*worker*/) {}
  /// The attempt has this result, which counts only if the job then succeeds.
  virtual void on_result(const Blob& result, Handles handles, ValueTable& values) = 0;
  /// The attempt has failed: in the item at this place in its order, or in the first without a result.
  virtual void on_failure(std::uint32_t /*item*/) {}
  /// The task must not run again; or the item at this index.
  virtual void on_unrepeatable(std::uint64_t /*index*/) { edit_rules().repeatable = false; }
  /// The job has ended; `fault` is null if it succeeded.
  virtual void on_end(Root& root, std::shared_ptr<Fault> fault) = 0;
  /// The scheduler has let go of it.
  virtual void on_retire() = 0;

  /// Takes on what the options say about scheduling.
  void adopt(const TaskOptions& options);
  /// Keeps why the current attempt failed, unless another member of its team has failed first.
  void note(Mishap&& what);

  // Only with a memo. In memo.cpp.
  void open_ledger();
  /// Takes its result from the memo, and returns whether that has it.
  virtual bool recall(Root& root) = 0;
  [[nodiscard]] virtual Memo::Key key_of(std::uint64_t item) const = 0;

  std::unique_ptr<MemoLedger> ledger;
  std::unique_ptr<Lineage> lineage;
  std::unique_ptr<Mishap> mishap;
  std::int32_t last_worker = -1;
  std::uint8_t reruns = 0;  ///< How often a nested task has taken its process with it.
  bool curtailed = false;   ///< It has seen a request to stop, so its result may be a partial one.
};

/// The root's record of a submitted task.
struct Task final : TaskState, Work {
  /// What a task without options and with small arguments does without.
  struct Cargo {
    Bytes arguments;
    Handles handles;
    std::shared_ptr<Value> store;
    std::string name;
    int submitter = -1;   ///< The worker that holds the future of a nested task.
    bool locate = false;  ///< That worker wants to know when it starts.
  };

  void destroy() noexcept override;
  [[nodiscard]] Extent extent() const noexcept override {
    return {.id = id, .name = cargo ? std::string_view(cargo->name) : std::string_view()};
  }
  void describe(Order& order, ValueTable& values, int process) override;
  [[nodiscard]] std::shared_ptr<Value> store() const override { return cargo ? cargo->store : nullptr; }
  void on_start(Root& root, int started_on) override;
  void on_result(const Blob& result, Handles handles, ValueTable& values) override;
  void on_end(Root& root, std::shared_ptr<Fault> fault) override;
  void on_retire() override;

  /// The value of its result, for other tasks to take. Until it ends, that is empty.
  const std::shared_ptr<Value>& output(ValueTable& values);

  /// Puts it in the memo's care. A nested task has the job that submitted it, and the index of that item.
  void enrol(const TaskOptions* options, Work* parent = nullptr, std::uint64_t item = 0);
  bool recall(Root& root) override;
  [[nodiscard]] Memo::Key key_of(std::uint64_t /*item*/) const override { return ledger->entry.key; }
  void remember(Memo& memo);

  bool reportable = false;  ///< `wait_one` counts it.
  bool has_result = false;
  FunctionId function = 0;
  std::unique_ptr<Cargo> cargo;
};

}  // namespace drover::detail
