#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "cli/joblog.hpp"

namespace drover::cli {

/// Why a job failed: "exit status 3", "timed out" or "killed by signal 11 (Segmentation fault)".
std::string reason(const Record& record);

/// Counts finished jobs, and remembers enough of the failures to describe them.
class Summary {
 public:
  void add_successes(std::uint64_t count) { succeeded_ += count; }
  void add_failure(const Record& record);

  [[nodiscard]] std::uint64_t succeeded() const { return succeeded_; }
  [[nodiscard]] std::uint64_t failed() const { return failed_; }
  [[nodiscard]] std::uint64_t finished() const { return succeeded_ + failed_; }

  /// A line for each of the first failures and then totals, each starting with a newline.
  [[nodiscard]] std::string describe_failures() const;

 private:
  std::uint64_t succeeded_ = 0;
  std::uint64_t failed_ = 0;
  std::multimap<std::uint64_t, std::string> first_;
  std::map<std::string, std::uint64_t> by_reason_;
  std::map<std::string, std::uint64_t> by_host_;
};

/// The command's status for so many failed jobs.
int status_for_failures(std::uint64_t failed);

}  // namespace drover::cli
