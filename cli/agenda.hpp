#pragma once

#include <cstdint>
#include <optional>

#include "cli/history.hpp"
#include "cli/jobs.hpp"
#include "cli/summary.hpp"

namespace drover::cli {

/// The jobs that are still to do, and the record of those that are done.
class Agenda {
 public:
  struct Item {
    Job job;
    /// The number that it has in the joblog.
    std::uint64_t logged_as = 0;
  };

  /// Opens the input, and then the joblog, which a dry run only reads. The options must outlive it.
  explicit Agenda(const Options& options);

  /// Skips the jobs that --resume says are done. After many of them it gives `waiting`, so that the caller
  /// is never kept for long.
  Read next(Item& item);
  /// After `waiting`: whether that was for lack of input.
  [[nodiscard]] bool starved() const { return starved_; }
  void record(const Record& record);

  [[nodiscard]] Jobs& jobs() { return jobs_; }
  /// Includes the jobs that were skipped.
  [[nodiscard]] const Summary& summary() const { return summary_; }

 private:
  Resume resume_;
  Jobs jobs_;
  History history_;
  std::optional<Joblog> joblog_;
  Summary summary_;
  bool starved_ = false;
};

}  // namespace drover::cli
