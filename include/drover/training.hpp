#pragma once

// A parameter server on a topology. docs/training.md is its manual.

#include <drover/checkpoint.hpp>
#include <drover/member.hpp>
#include <drover/updater.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string_view>

namespace drover {

struct TrainOptions {
  /// A group waits while it has made over this many steps more than another that is still at work.
  std::optional<int> max_lead{};
  int checkpoint_every = 1000;  ///< Steps of all groups together between checkpoints.
  bool resume = true;           ///< Go on from the workspace's checkpoint. If false, it is deleted.
};

namespace detail::training {
template <Parameter T>
class Client;
}

/// A worker's link to its servers.
template <Parameter T>
class Trainer {
 public:
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer() = default;

  [[nodiscard]] const Member& member() const noexcept;
  /// How many steps this worker's group has made, those in the checkpoint that it resumed from included.
  [[nodiscard]] std::int64_t step() const noexcept;

  /// Waits for this step's parameters, which are the same for the whole group. They stay valid and unchanged
  /// until a later step is pulled or pushed.
  [[nodiscard]] std::span<const T> pull();
  /// Ends the step. The servers apply the average of the group's gradients, each by its `weight`, such as the
  /// number of its examples.
  void push(std::span<const T> gradient, double weight = 1);
  /// Adds a value at this step to a curve in the workspace. A name is a letter, then letters, digits and `_`.
  void record(std::string_view curve, double value);

 private:
  friend detail::training::Client<T>;
  explicit Trainer(detail::training::Client<T>& client) noexcept : client_(client) {}

  detail::training::Client<T>& client_;
};

namespace detail::training {

/// The copies of the parameters that are in use. It travels as nothing, so sharing it makes one in each
/// process.
struct Copies {
  struct Table;
  Copies();
  template <class Archive>
  void serialize(Archive& /*archive*/) {}

  std::shared_ptr<Table> table;
};

template <Parameter T>
struct Plan {
  TrainOptions options;
  Shared<std::vector<T>> initial;
  std::vector<std::string> state;
  Shared<Copies> copies;
};

template <Parameter T>
using AnyUpdater = std::function<void(const Update<T>&)>;

void check_plan(const TrainOptions& options, std::size_t parameters, const std::vector<std::string>& state);

/// Does all that one member has to. The first member gets the result.
template <Parameter T>
Checkpoint<T> take_part(const drover::Member& member, const Plan<T>& plan, const AnyUpdater<T>& updater,
                        const std::function<void(Trainer<T>&)>& work);

template <Parameter T, class Updater, class F>
struct Task {
  Plan<T> plan;
  Callable<Updater> updater;
  Callable<F> work;

  template <class... Args>
    requires std::invocable<const F&, Trainer<T>&, Args...>
  Checkpoint<T> operator()(const drover::Member& member, Args&&... args) const {
    return take_part<T>(member, plan, std::cref(updater),
                        [&](Trainer<T>& trainer) { work(trainer, std::forward<Args>(args)...); });
  }
};

}  // namespace detail::training

/// Starts a training, as `deploy` does. Each worker runs `work(trainer, args...)`, and the servers apply
/// `updater` to parameters that begin as `initial`, or as the workspace's checkpoint. When all workers have
/// returned, the future holds where the training stands. If a member throws, it holds that error.
template <Parameter T, class Updater, class F, class... Args>
Future<Checkpoint<T>> train(Pool& pool, const Topology& topology, const TrainOptions& options,
                            const std::vector<T>& initial, Updater updater, F work, const Args&... args) {
  static_assert(std::invocable<const Updater&, const Update<T>&>,
                "drover: an updater needs a const operator() that takes a const drover::Update<T>&.");
  std::vector<std::string> state;
  if constexpr (requires { Updater::state; })
    state.assign(std::begin(Updater::state), std::end(Updater::state));
  detail::training::check_plan(options, initial.size(), state);
  const detail::training::Task<T, Updater, F> task{
      {options, pool.share(initial), std::move(state), pool.share(detail::training::Copies())},
      Callable<Updater>(std::move(updater)),
      Callable<F>(std::move(work))};
  return drover::deploy(pool, topology, task, args...);
}

}  // namespace drover
