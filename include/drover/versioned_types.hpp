#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace drover {

struct VersionedOptions {
  /// How many updates each batch yields, such as one for each class. From 1 to 1,000,000.
  std::size_t updates_per_batch = 1;
  /// The most refinements that may come between the submission of a batch and the merge of its updates.
  int max_staleness = 1;
  /// The most batches that are submitted and not yet wholly merged. The default is 4 for each worker, or
  /// 32 in deterministic mode.
  std::optional<std::size_t> max_in_flight = std::nullopt;
  /// Merge in order of submission, so that the model is the same for any workers and timing.
  bool deterministic = false;
};

/// Says which update this is, and which version of the model it was computed from.
struct Stamp {
  std::uint64_t version = 0;  ///< The number of refinements before its batch was submitted.
  std::uint64_t batch = 0;    ///< Batches count from 0, in order of submission.
  std::size_t part = 0;       ///< Its position among the updates of its batch.

  bool operator==(const Stamp&) const = default;
};

/// An update that has been received and is still to be merged.
template <class Update>
struct Stamped {
  Stamp stamp;
  Update update;
};

/// What a merge is told about its update.
template <class Change>
struct MergeContext {
  Stamp stamp;
  /// The number of refinements since the update's batch was submitted.
  int staleness = 0;
  /// What each of those refinements returned, oldest first. Valid until the merge returns.
  std::span<const Change> changes;
};

}  // namespace drover
