#pragma once

#include <cstdint>
#include <optional>

#include "cli/joblog.hpp"
#include "cli/options.hpp"

namespace drover::cli {

/// Applies --halt to the jobs of this run.
class Halt {
 public:
  /// `total` is the number of jobs, which only a percentage needs.
  Halt(const HaltOptions& options, std::uint64_t total) : options_(options), total_(total) {}

  /// Counts a finished job, and returns whether it is the one that halts the run.
  bool count(const Record& record);

  /// The command's status, where --halt gives it another meaning than the number of failed jobs.
  [[nodiscard]] std::optional<int> status() const;

 private:
  HaltOptions options_;
  std::uint64_t total_;
  std::uint64_t counted_ = 0;
  std::uint64_t failed_ = 0;
  /// The status of the job that halted the run, as a shell would give it.
  std::optional<int> cause_;
};

}  // namespace drover::cli
