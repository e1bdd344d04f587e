#pragma once

#include <drover/detail/arguments.hpp>
#include <drover/detail/source.hpp>

#include <cstdint>
#include <memory>

namespace drover::detail {

struct Fault;

/// The error of a failure, which now counts as seen.
const TaskError& look_at(Fault& fault) noexcept;

/// The results of consecutive items, or their common failure.
struct Run {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  Bytes bytes;
  Handles handles;
  ValueTable* values = nullptr;
  std::shared_ptr<Fault> fault;

  [[nodiscard]] Reader reader() const noexcept { return Reader(bytes.span(), values); }
};

/// What a map delivers, and in which order.
enum class Delivery : std::uint8_t { in_order, as_completed, folded, first_failure };

struct StreamPlan {
  Call setup;  ///< Builds the function and its extra arguments on a worker.
  FunctionId function = 0;
  std::unique_ptr<Source> source;
  std::optional<std::uint64_t> size;  ///< Of the range, if it knows.
  std::ptrdiff_t item_size = -1;      ///< -1 if it varies.
  std::ptrdiff_t result_size = -1;    ///< -1 if it varies.
  Delivery delivery = Delivery::in_order;
};

/// A map in progress. Destroying it drops the items that have not run.
class Stream {
 public:
  virtual ~Stream() = default;
  /// Waits for the next run; false after the last.
  virtual bool next(Run& run) = 0;
};

}  // namespace drover::detail
