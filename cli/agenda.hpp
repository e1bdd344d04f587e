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

  /// How many jobs `next` will have given in the end, if the input has `total`. Before the end, that is a
  /// guess for a run that resumes.
  [[nodiscard]] std::optional<std::uint64_t> expected(std::optional<std::uint64_t> total) const;

  [[nodiscard]] const Jobs& jobs() const { return jobs_; }
  /// Includes the jobs that were skipped.
  [[nodiscard]] const Summary& summary() const { return summary_; }

 private:
  /// Sets the number to log it under, and counts it if it is done.
  bool is_done(Item& item);
  void warn_of_reused_number(const Job& job);

  Resume resume_;
  Jobs jobs_;
  History history_;
  /// The numbers in the joblog, once they are needed; empty after the warning.
  std::optional<std::vector<std::uint64_t>> logged_numbers_;
  std::optional<Joblog> joblog_;
  Summary summary_;
  bool starved_ = false;
  bool ended_ = false;
  std::uint64_t given_ = 0;
  std::uint64_t skipped_ = 0;
  /// The records that would make a job be skipped.
  std::uint64_t skippable_ = 0;
};

}  // namespace drover::cli
