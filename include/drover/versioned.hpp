#pragma once

#include <drover/detail/versioned_inbox.hpp>
#include <drover/detail/versioned_ledger.hpp>
#include <drover/detail/versioned_tasks.hpp>
#include <drover/pool.hpp>
#include <drover/versioned_batches.hpp>
#include <drover/versioned_reindex.hpp>
#include <drover/versioned_types.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace drover {

/// A model that the driver owns, and refines now and then while workers compute updates for it.
///
/// A task runs against the model as it was last published before the task was submitted. Each refinement
/// makes a new version, and returns a `Change` with which merges carry older updates over to it. All three
/// types must be able to travel. The pool must outlive this object, and stay where it is.
///
/// Updates merge only inside the calls that say so. Such a call throws the `TaskError` of a failed batch
/// when it meets one; that batch no longer counts, and the call can be made again.
template <class Model, class Update, class Change = Reindex>
class Versioned {
 public:
  /// Runs on the driver, and may capture. If it throws, its update is dropped.
  using Merge = std::function<void(Model&, const Update&, const MergeContext<Change>&)>;
  /// Runs on the driver, and may capture. If it throws, the model is unchanged.
  using Refinement = std::function<Change(Model&)>;
  /// A plain function or a lambda without captures, which makes a change to a worker's copy.
  using Patch = void (*)(Model&, const Change&);

  /// Publishes `model` as version 0.
  Versioned(Pool& pool, Model model, Merge merge, const VersionedOptions& options = {})
      : pool_(&pool),
        ledger_(options, pool.workers()),
        model_(std::move(model)),
        merge_(std::move(merge)),
        edition_(whole(model_)) {}
  Versioned(const Versioned&) = delete;
  Versioned& operator=(const Versioned&) = delete;
  /// Cancels the batches that are outstanding. Call `merge_all` first to keep their updates.
  ~Versioned() = default;

  /// The driver's model, with every merge so far.
  [[nodiscard]] const Model& model() const noexcept { return model_; }
  /// The model that a task submitted now would see. Valid until the next `publish` or `refine`.
  [[nodiscard]] const Model& published() const { return edition_->model(); }
  /// The number of refinements so far.
  [[nodiscard]] std::uint64_t version() const noexcept { return ledger_.version(); }

  /// The number of updates that are yet to be merged.
  [[nodiscard]] std::size_t outstanding() const noexcept { return ledger_.outstanding(); }
  /// Those of one version: 0 for the current one, 1 for the one before, and so on.
  [[nodiscard]] std::size_t outstanding(int staleness) const noexcept {
    return ledger_.outstanding(staleness);
  }

  /// Starts `task(model, batch, extra...)`, which returns an `Update` or a vector of `updates_per_batch`.
  /// If `max_in_flight` batches are outstanding, it first merges until one is done. If that one failed, it
  /// throws after it has started the new batch.
  template <class F, class Batch, class... Extra>
    requires(!std::same_as<F, TaskOptions>)
  Future<std::vector<Update>> submit(F task, const Batch& batch, const Extra&... extra) {
    return submit({}, std::move(task), batch, extra...);
  }
  template <class F, class Batch, class... Extra>
  Future<std::vector<Update>> submit(const TaskOptions& options, F task, const Batch& batch,
                                     const Extra&... extra) {
    const Call call(ledger_, "submit");
    const std::exception_ptr failure = make_room();
    const detail::versioned::BatchTask<Update, Task<F>> counted{bound(std::move(task)),
                                                                ledger_.options().updates_per_batch};
    Future<std::vector<Update>> result = pool_->submit(options, counted, batch, extra...);
    inbox_.add(result);
    if (failure) std::rethrow_exception(failure);
    return result;
  }

  /// Starts `task(model, args...)` as an ordinary task of the pool, and returns its future. It yields no
  /// updates, and is not counted.
  template <class F, class... Args>
    requires(!std::same_as<F, TaskOptions>)
  auto submit_fixed(F task, const Args&... args) {
    return submit_fixed({}, std::move(task), args...);
  }
  template <class F, class... Args>
  auto submit_fixed(const TaskOptions& options, F task, const Args&... args) {
    return pool_->submit(options, bound(std::move(task)), args...);
  }

  /// Waits for one update and merges it. Returns false if none is left to wait for.
  bool merge_one() {
    const Call call(ledger_, "merge_one");
    return merge_next();
  }

  /// Merges until nothing is outstanding.
  void merge_all() {
    const Call call(ledger_, "merge_all");
    while (outstanding() > 0) merge_or_refuse();
  }

  /// Merges until `may_refine()`.
  void merge_until_refinable() {
    const Call call(ledger_, "merge_until_refinable");
    while (!may_refine()) merge_or_refuse();
  }

  /// `merge_one` in two steps, to look at an update or hold it back. It is outstanding until it is merged.
  [[nodiscard]] std::optional<Stamped<Update>> receive() {
    const Call call(ledger_, "receive");
    const auto delivery = inbox_.take();
    if (!delivery) return std::nullopt;
    return Stamped<Update>{delivery->stamp, *delivery->update};
  }

  /// Throws `Error`, and changes nothing, if the update is too old, from the future or repeated.
  void merge(const Stamped<Update>& received) {
    const Call call(ledger_, "merge");
    apply(received.stamp, received.update);
  }

  /// Lets the tasks submitted from now on see the merges so far. The version stays the same.
  void publish() {
    const Call call(ledger_, "publish");
    edition_ = whole(model_);
  }

  /// Whether a refinement now would keep every outstanding update within `max_staleness`.
  [[nodiscard]] bool may_refine() const noexcept { return ledger_.may_refine(); }

  /// Makes and publishes the next version. Throws `Error`, and changes nothing, unless `may_refine()`.
  void refine(const Refinement& refinement) {
    const Call call(ledger_, "refine");
    auto [next, change] = refined(refinement);
    edition_ = whole(next);
    advance(std::move(next), std::move(change));
  }

  /// The same, but it sends only the change if `patch` turns `published()` into the refined model, as
  /// `==` judges. Otherwise, and after 15 changes in a row, it sends the whole model and returns false.
  bool refine(const Refinement& refinement, Patch patch) {
    const Call call(ledger_, "refine");
    auto [next, change] = refined(refinement);
    const bool as_change = edition_->has_room() && patched(patch, change) == next;
    edition_ = as_change ? pool_->share(edition_->followed_by(patch, pool_->share(change))) : whole(next);
    advance(std::move(next), std::move(change));
    return as_change;
  }

 private:
  using Call = detail::versioned::Ledger::Call;
  using Edition = detail::versioned::Edition<Model, Change>;
  template <class F>
  using Task = detail::versioned::ModelTask<Model, Change, F>;

  Shared<Edition> whole(const Model& model) { return pool_->share(Edition(pool_->share(model))); }

  template <class F>
  Task<F> bound(F task) const {
    return {Callable<F>(std::move(task)), edition_};
  }

  void apply(const Stamp& stamp, const Update& update) {
    const int staleness = ledger_.settle(stamp);
    merge_(model_, update, {stamp, staleness, std::span(changes_).last(static_cast<std::size_t>(staleness))});
  }

  bool merge_next() {
    const auto delivery = inbox_.take();
    if (delivery) apply(delivery->stamp, *delivery->update);
    return delivery.has_value();
  }

  void merge_or_refuse() {
    if (!merge_next()) ledger_.stuck();
  }

  // A failed batch makes room too. Its error is held back, or a caller that catches it would lose a batch.
  std::exception_ptr make_room() {
    try {
      while (ledger_.is_full()) merge_or_refuse();
    } catch (const TaskError&) {
      if (ledger_.is_full()) throw;
      return std::current_exception();
    }
    return nullptr;
  }

  std::pair<Model, Change> refined(const Refinement& refinement) const {
    ledger_.check_may_refine();
    Model next = model_;
    Change change = refinement(next);
    return {std::move(next), std::move(change)};
  }

  Model patched(Patch patch, const Change& change) const {
    Model model = published();
    patch(model, change);
    return model;
  }

  void advance(Model next, Change change) {
    model_ = std::move(next);
    changes_.push_back(std::move(change));
    ledger_.refine();
    changes_.erase(changes_.begin(), changes_.end() - ledger_.oldest_staleness());
  }

  Pool* pool_;
  detail::versioned::Ledger ledger_;
  detail::versioned::Inbox<Update> inbox_{ledger_};
  Model model_;
  Merge merge_;
  Shared<Edition> edition_;
  std::vector<Change> changes_;  // The latest, as far back as an outstanding update needs them.
};

}  // namespace drover
