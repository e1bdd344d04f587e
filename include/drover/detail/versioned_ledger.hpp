#pragma once

#include <drover/error.hpp>
#include <drover/versioned_types.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace drover::detail::versioned {

/// The books of a versioned model: which updates are outstanding, and what may happen next. It knows
/// nothing of tasks or of the model. A call that throws changes nothing.
class Ledger {
 public:
  /// Marks a call that changes the model, and refuses one that starts inside another.
  class Call {
   public:
    Call(Ledger& ledger, std::string_view name);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() { ledger_->call_ = {}; }

   private:
    Ledger* ledger_;
  };

  Ledger(const VersionedOptions& options, int workers);

  [[nodiscard]] const VersionedOptions& options() const noexcept { return options_; }
  [[nodiscard]] std::uint64_t version() const noexcept { return version_; }
  [[nodiscard]] std::size_t outstanding() const noexcept;
  [[nodiscard]] std::size_t outstanding(int staleness) const noexcept;
  [[nodiscard]] bool is_full() const noexcept { return batches_.size() >= max_in_flight_; }

  /// The staleness of the oldest outstanding update, or 0.
  [[nodiscard]] int oldest_staleness() const noexcept;

  [[nodiscard]] bool may_refine() const noexcept;
  void check_may_refine() const;
  void refine();

  /// Counts the updates of a new batch at the current version, and returns its number.
  std::uint64_t open();

  /// Settles all updates of a batch, none of which was received.
  void fail(std::uint64_t batch);

  /// Notes that the next update of a batch is in the driver's hands.
  Stamp receive(std::uint64_t batch);

  /// Settles a received update for merging, and returns its staleness. Throws if it may not be merged.
  int settle(const Stamp& stamp);

  /// Throws for a wait that only updates in the user's hands could end.
  [[noreturn]] void stuck() const;

 private:
  struct Batch {
    std::uint64_t version = 0;
    std::size_t unsettled = 0;
    std::vector<bool> merged;  // For each update that was received.
  };
  using Entry = std::map<std::uint64_t, Batch>::iterator;

  void count_off(Entry entry, std::size_t updates);

  VersionedOptions options_;
  std::size_t max_in_flight_;
  std::uint64_t version_ = 0;
  std::uint64_t next_batch_ = 0;
  std::map<std::uint64_t, Batch> batches_;       // Those with outstanding updates.
  std::map<std::uint64_t, std::size_t> counts_;  // Outstanding updates by version; never 0.
  std::string_view call_;
};

/// The same failure, with the number of its batch.
TaskError batch_failure(std::uint64_t batch, const TaskError& cause);

/// Fails a batch's task if it returned a wrong number of updates.
void check_update_count(std::size_t returned, std::size_t declared);

}  // namespace drover::detail::versioned
