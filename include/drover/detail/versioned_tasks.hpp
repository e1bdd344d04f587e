#pragma once

// What a versioned model sends to the workers.

#include <drover/callable.hpp>
#include <drover/detail/versioned_ledger.hpp>
#include <drover/shared.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace drover::detail::versioned {

/// The model as it was published at one moment: a whole model, and the changes that were sent after it.
/// Each process applies those once, on first use, and the result goes with the edition's last task.
template <class Model, class Change>
class Edition {
 public:
  using Patch = void (*)(Model&, const Change&);

  /// An edition keeps its base alive and replays every change, so the chain must end some time.
  static constexpr std::size_t max_changes = 15;

  Edition() = default;
  explicit Edition(Shared<Model> base) : base_(std::move(base)) {}

  [[nodiscard]] bool has_room() const noexcept { return steps_.size() < max_changes; }

  [[nodiscard]] Edition followed_by(Patch patch, Shared<Change> change) const {
    Edition next(base_);
    next.steps_ = steps_;
    next.steps_.push_back({Callable(patch), std::move(change)});
    return next;
  }

  [[nodiscard]] const Model& model() const {
    if (steps_.empty()) return *base_;
    const std::scoped_lock lock(patched_->mutex);
    if (!patched_->model) {
      Model model = *base_;
      for (const Step& step : steps_) step.patch(model, *step.change);
      patched_->model = std::move(model);
    }
    return *patched_->model;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(base_, steps_);
  }

 private:
  struct Step {
    Callable<Patch> patch;
    Shared<Change> change;
  };
  struct Patched {
    std::mutex mutex;
    std::optional<Model> model;
  };

  Shared<Model> base_;
  std::vector<Step> steps_;
  std::shared_ptr<Patched> patched_ = std::make_shared<Patched>();
};

/// Calls the user's task with one edition of the model before its other arguments.
template <class Model, class Change, class F>
struct ModelTask {
  Callable<F> function;
  Shared<Edition<Model, Change>> edition;

  template <class... Args>
  std::invoke_result_t<const F&, const Model&, Args...> operator()(Args&&... args) const {
    return function(edition->model(), std::forward<Args>(args)...);
  }
};

/// Gives every batch the same type of result, and holds it to the declared number of updates.
template <class Update, class Task>
struct BatchTask {
  Task task;
  std::size_t declared = 0;

  template <class... Args>
    requires std::invocable<const Task&, Args...>
  std::vector<Update> operator()(Args&&... args) const {
    using Result = std::remove_cvref_t<std::invoke_result_t<const Task&, Args...>>;
    std::vector<Update> updates;
    if constexpr (std::same_as<Result, std::vector<Update>>) {
      updates = task(std::forward<Args>(args)...);
    } else if constexpr (std::same_as<Result, Update>) {
      updates.push_back(task(std::forward<Args>(args)...));
    } else {
      static_assert(std::same_as<Result, Update>,
                    "drover: a batch's task must return the model's Update type, or a std::vector of it.");
    }
    check_update_count(updates.size(), declared);
    return updates;
  }
};

}  // namespace drover::detail::versioned
