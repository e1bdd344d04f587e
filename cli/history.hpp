#pragma once

#include <cstdint>
#include <deque>
#include <unordered_map>
#include <vector>

#include "cli/joblog.hpp"

namespace drover::cli {

/// What a joblog says of each job. A job is a key and a number, and its last record counts.
///
/// Numbers only tell identical jobs apart. Those are interchangeable, so a record is matched to the job
/// that has its number if there is one, and else to any job with its key.
class History {
 public:
  struct Match {
    bool known = false;
    /// The record of a known job that failed.
    const Record* failure = nullptr;
    /// The number under which to log the job, so that it replaces its own record and no other.
    std::uint64_t number = 0;
  };

  void add(Record&& record);
  /// Ends the adding.
  void seal();

  /// Finds the record of this job, and gives that record to no other.
  Match claim(std::uint64_t key, std::uint64_t number);

  /// The numbers of its jobs, in order.
  [[nodiscard]] std::vector<std::uint64_t> numbers() const;
  [[nodiscard]] std::uint64_t size() const { return entries_.size(); }
  [[nodiscard]] std::uint64_t successes() const { return size() - failures().size(); }
  /// In the order of their numbers.
  [[nodiscard]] std::vector<const Record*> failures() const;

 private:
  struct Entry {
    std::uint64_t key = 0;
    std::uint64_t number = 0;
    /// Its place among the records, and so its key in `failures_`.
    std::uint32_t line = 0;
    /// In the first entry of a key: how many of that key's are known to be claimed.
    std::uint32_t passed : 31 = 0;
    std::uint32_t claimed : 1 = 0;
  };

  std::deque<Entry> entries_;
  std::unordered_map<std::uint32_t, Record> failures_;
  /// For a key with several jobs, the numbers of those that took a record with another number.
  std::unordered_map<std::uint64_t, std::vector<std::uint64_t>> spare_numbers_;
};

}  // namespace drover::cli
