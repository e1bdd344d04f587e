#pragma once

#include <cstdint>
#include <optional>

#include "cli/inputs.hpp"

namespace drover::cli {

/// Counts the jobs, a little at a time, while they are being run. It reads each source once and multiplies,
/// so a huge product costs nothing.
class Census {
 public:
  Census(const Inputs& inputs, unsigned rows_per_job);

  /// Counts for about this long at most. Gives `end` once the total is known, and throws at bad input.
  Read advance(Seconds longest);
  /// After `waiting`, the descriptor to wait for.
  [[nodiscard]] int fd() const { return inputs_.fd(); }
  [[nodiscard]] std::optional<std::uint64_t> total() const;

 private:
  [[nodiscard]] bool complete() const { return groups_left_ == 0 || product_ == 0; }

  Inputs inputs_;
  unsigned rows_per_job_;
  std::size_t groups_left_;
  std::uint64_t rows_ = 0;
  std::uint64_t product_ = 1;
};

}  // namespace drover::cli
