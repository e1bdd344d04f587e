#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>

#include "cli/system.hpp"

namespace drover::cli {

/// The status of a job that was ended for its timeout.
inline constexpr int status_timed_out = -1;

/// One line of a joblog, which has GNU Parallel's columns.
struct Record {
  std::uint64_t number = 0;
  /// ":" without a launcher.
  std::string host;
  /// Seconds since 1970.
  double start = 0;
  double runtime = 0;
  /// Bytes of standard output.
  std::uint64_t received = 0;
  int status = 0;
  int signal = 0;
  std::string command;
  /// As `Job::mark`. It is written as a comment after the command.
  std::optional<std::uint64_t> mark;

  [[nodiscard]] bool ok() const { return status == 0 && signal == 0; }
  bool operator==(const Record&) const = default;
};

/// What a job is known by from one run to the next.
std::uint64_t job_key(const std::string& command, std::optional<std::uint64_t> mark);

/// Calls `take` for each whole line, and returns their length in bytes. Throws if it is no joblog.
std::uint64_t read_joblog(const std::string& path, const std::function<void(Record&&)>& take);
std::uint64_t read_joblog(std::istream& file, const std::string& path,
                          const std::function<void(Record&&)>& take);

/// Whether a run is writing to it.
bool joblog_is_live(const std::string& path);

/// The value of --joblog without a leading "+", which asks to append.
std::string joblog_path(const std::string& option);

/// A joblog that is open for writing, and locked against other runs.
class Joblog {
 public:
  /// With `take`, keeps the records that are there and passes each to it. "-" is standard output.
  Joblog(const std::string& path, const std::function<void(Record&&)>& take);

  void write(const Record& record) const;

 private:
  void lock() const;

  std::string path_;
  Fd file_;
};

}  // namespace drover::cli
