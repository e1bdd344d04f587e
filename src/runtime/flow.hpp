#pragma once

#include <drover/detail/stream.hpp>

#include <map>
#include <memory>

#include "runtime/work.hpp"

namespace drover::detail {

class Flow;

/// Encoded items that several pieces may share.
struct Lot {
  Bytes bytes;
  Handles handles;
  std::vector<Block::End> ends;
  std::uint64_t first = 0;
  std::size_t item_size = 0;         ///< The mean, if `ends` is not empty.
  std::vector<Memo::Entry> entries;  ///< One for each item, if there is a memo.
};

/// Consecutive items of one lot.
struct Span {
  std::shared_ptr<const Lot> lot;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  bool suspect = false;  ///< One of them may have killed a worker, so each travels alone.

  [[nodiscard]] Bytes bytes() const;
  [[nodiscard]] std::span<const std::shared_ptr<Value>> handles() const;
  [[nodiscard]] std::span<const Memo::Entry> entries() const {
    return std::span(lot->entries).subspan(first - lot->first, count);
  }
  /// Keeps the first `kept` items, and returns the rest.
  Span split(std::uint64_t kept);
};

/// A span on its way through the scheduler. It shrinks from the front as results come, and from the back
/// when the worker gives items back.
struct Piece final : Work {
  [[nodiscard]] Extent extent() const noexcept override;
  void describe(Order& order, ValueTable& values, int process) override;
  [[nodiscard]] std::shared_ptr<Value> store() const override;
  void on_result(const Blob& result, Handles handles, ValueTable& values) override;
  void on_failure(std::uint32_t item) override;
  void on_unrepeatable(std::uint64_t index) override;
  void on_end(Root& root, std::shared_ptr<Fault> fault) override;
  void on_retire() override;
  bool recall(Root& root) override;
  [[nodiscard]] Memo::Key key_of(std::uint64_t item) const override;
  void remember(const Run& run) const;

  void on_partial(std::uint32_t count, const Blob& results, Handles handles);
  /// Gives back the items from this index on.
  void keep_before(std::uint64_t index);

  std::shared_ptr<Flow> flow;
  Span span;
  Bytes input;
  Run result;
  std::size_t charge = 0;             ///< Its share of the window.
  std::uint32_t items_done = 0;       ///< In the current attempt.
  std::uint64_t repeatable_from = 0;  ///< Items before this one may have added to a sum.
};

/// The root's side of a map: it cuts the items that the driver has read into pieces sized by their
/// measured run time, and holds their results until the driver takes them. All of it needs the node's lock.
class Flow : public std::enable_shared_from_this<Flow> {
 public:
  Flow(Root& root, StreamPlan& plan, TaskOptions options, std::shared_ptr<Value> setup,
       std::shared_ptr<Value> store);

  void add(Block&& block);
  void end_input() noexcept { input_ended_ = true; }
  /// Submits as many pieces as the workers and the window allow.
  void replenish();

  /// How many more items the driver should read, if any.
  [[nodiscard]] std::uint64_t appetite() const noexcept;
  /// Whether `take` has something to say.
  [[nodiscard]] bool has_news() const noexcept;
  /// False after the last run. Throws if the map was cancelled.
  bool take(Run& run);

  /// How many items the driver has yet to read, if that is known.
  [[nodiscard]] std::optional<std::uint64_t> unread() const noexcept;
  /// How many it has read that are in no piece.
  [[nodiscard]] std::uint64_t backlog() const noexcept { return cancelled_ ? 0 : backlog_items_; }

  /// Nothing more runs, and `take` throws.
  void cancel();
  [[nodiscard]] bool dropped() const noexcept { return cancelled_; }

 private:
  friend Piece;

  [[nodiscard]] std::uint64_t piece_size(const Span& span) const noexcept;
  [[nodiscard]] std::size_t most_pieces() const noexcept;
  [[nodiscard]] std::uint64_t backlog_items_wanted() const noexcept;
  [[nodiscard]] bool complete() const noexcept {
    return input_ended_ && backlog_.empty() && unresolved_ == 0;
  }
  void submit(Span span);
  void give_back(Span span);
  void deliver(Run run);

  // In memo.cpp.
  void identify();
  void look_up();
  [[nodiscard]] std::uint64_t uniform_size(const Span& span) const noexcept;

  Root& root_;
  std::uint64_t id_;
  FunctionId function_;
  scheduler::Kind& kind_;
  TaskOptions options_;
  std::vector<TaskRef> inputs_;
  std::shared_ptr<Value> setup_;
  std::shared_ptr<Value> store_;
  Delivery delivery_;
  std::ptrdiff_t item_size_;
  double result_size_;  ///< Of one item; negative until one has been seen.
  bool result_size_varies_;
  std::size_t workers_;
  bool one_by_one_;

  Memo* memo_;  ///< Null if there is none, or it can keep no item of this map.
  std::optional<Memo::Key> key_;
  std::vector<std::shared_ptr<Lot>> unknown_;  ///< Not yet looked up.

  std::map<std::uint64_t, Span> backlog_;
  std::uint64_t backlog_items_ = 0;
  std::size_t backlog_bytes_ = 0;
  std::uint64_t read_ = 0;   ///< Items that the driver has added.
  std::uint64_t ended_ = 0;  ///< Those that have a result or a failure.
  std::optional<std::uint64_t> size_;
  std::uint64_t issued_ = 0;  ///< Items below this index have been in a piece.
  bool input_ended_ = false;
  bool cancelled_ = false;

  std::map<const Piece*, std::unique_ptr<Piece>> pieces_;
  std::size_t unresolved_ = 0;
  std::map<std::uint64_t, Run> runs_;
  std::uint64_t next_ = 0;  ///< The first item that the driver has not taken, if it takes them in order.
  std::size_t window_used_ = 0;
};

}  // namespace drover::detail
