#pragma once

#include <drover/detail/versioned_ledger.hpp>
#include <drover/future.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace drover::detail::versioned {

/// The futures of a versioned model's batches. It hands out their updates one by one, and keeps the ledger
/// in step. Any wait may throw a callback's exception, and then nothing is lost.
template <class Update>
class Inbox {
 public:
  using Result = Future<std::vector<Update>>;

  struct Delivery {
    Stamp stamp;
    const Update* update;
    Result owner;
  };

  explicit Inbox(Ledger& ledger) : ledger_(&ledger) {}
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;

  ~Inbox() {
    try {
      // Latest first, or a worker that one cancel frees would start a batch that is next in line.
      for (auto entry = waiting_.rbegin(); entry != waiting_.rend(); ++entry) entry->second.result.cancel();
      if (current_) current_->result.cancel();
    } catch (...) {  // The pool has ended or stopped, and has cancelled them itself.
    }
  }

  void add(const Result& result) {
    const std::uint64_t batch = ledger_->open();
    waiting_[in_order() ? batch : result.id()] = {batch, result};
    if (!in_order()) ended_.add(result);
  }

  /// Waits for the next update; nothing if all have been taken. Settles a failed batch and throws.
  std::optional<Delivery> take() {
    if (!current_) {
      if (waiting_.empty()) return std::nullopt;
      current_ = std::move(waiting_.extract(next_key()).mapped());
    }
    if (!current_->result.ok()) {
      const TaskError error = current_->result.error();
      ledger_->fail(current_->batch);
      throw batch_failure(std::exchange(current_, std::nullopt)->batch, error);
    }
    const std::vector<Update>& updates = current_->result.get();
    const Stamp stamp = ledger_->receive(current_->batch);
    Delivery delivery{stamp, &updates[stamp.part], current_->result};
    if (stamp.part + 1 == updates.size()) current_.reset();
    return delivery;
  }

 private:
  struct Batch {
    std::uint64_t batch = 0;
    Result result;
  };

  [[nodiscard]] bool in_order() const noexcept { return ledger_->options().deterministic; }

  std::uint64_t next_key() {
    if (in_order()) return waiting_.begin()->first;
    auto position = ended_.begin();
    const std::uint64_t id = (*position).id();
    ++position;
    return id;
  }

  Ledger* ledger_;
  std::map<std::uint64_t, Batch> waiting_;  // By batch number if in order, else by the future's id.
  AsCompleted<std::vector<Update>> ended_;
  std::optional<Batch> current_;
};

}  // namespace drover::detail::versioned
