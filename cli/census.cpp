#include "cli/census.hpp"

#include <limits>

namespace drover::cli {

Census::Census(const Inputs& inputs, unsigned rows_per_job)
    : inputs_(inputs, Pass::count), rows_per_job_(rows_per_job), groups_left_(inputs.groups()) {}

Read Census::advance(Seconds longest) {
  const auto start = Clock::now();
  for (unsigned steps = 1; !complete(); ++steps) {
    if (steps % 256 == 0 && Clock::now() - start > longest) return Read::item;
    // The first group comes last, because it may be endless where a later one is empty.
    const Read read = inputs_.step(groups_left_ - 1);
    if (read == Read::waiting) return read;
    if (read == Read::item) {
      ++rows_;
      continue;
    }
    if (__builtin_mul_overflow(product_, std::exchange(rows_, 0), &product_))
      product_ = std::numeric_limits<std::uint64_t>::max();
    --groups_left_;
  }
  return Read::end;
}

std::optional<std::uint64_t> Census::total() const {
  if (!complete()) return std::nullopt;
  return product_ / rows_per_job_ + (product_ % rows_per_job_ == 0 ? 0 : 1);
}

}  // namespace drover::cli
