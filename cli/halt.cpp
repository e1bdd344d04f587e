#include "cli/halt.hpp"

namespace drover::cli {

bool Halt::count(const Record& record) {
  using Count = HaltOptions::Count;
  if (!record.ok()) ++failed_;
  const bool counts = options_.count == Count::done || record.ok() == (options_.count == Count::success);
  if (options_.when == HaltOptions::When::never || cause_ || !counts) return false;
  ++counted_;
  const double limit = options_.percent ? options_.limit * static_cast<double>(total_) / 100 : options_.limit;
  if (static_cast<double>(counted_) < limit) return false;
  cause_ = record.signal != 0 ? 128 + record.signal : record.status;
  return true;
}

std::optional<int> Halt::status() const {
  if (cause_ && options_.count == HaltOptions::Count::success) return 0;
  if (options_.percent && failed_ > 0) return static_cast<int>((100 * failed_ + total_ - 1) / total_);
  return !options_.percent && options_.limit <= 1 ? cause_ : std::nullopt;
}

}  // namespace drover::cli
