#pragma once

#include <cstdint>
#include <drover/progress.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/system.hpp"

namespace drover::cli {

/// One `:::`, one file after `::::` or `-a`, or standard input.
struct SourceOptions {
  /// "-" is standard input. Without a file, the source is `words`.
  std::optional<std::string> file;
  std::vector<std::string> words;
  /// Goes in step with the source before it.
  bool linked = false;
};

struct InputOptions {
  std::vector<SourceOptions> sources;
  bool link = false;
  bool null = false;
  bool csv = false;
  bool header = false;
  std::string separator;
  /// Rows for each job, from -N.
  std::optional<unsigned> rows;
};

enum class Buffering : std::uint8_t { job, line, none };

struct OutputOptions {
  Buffering buffering = Buffering::job;
  bool keep_order = false;
  bool tag = false;
  std::string results;
};

struct HaltOptions {
  enum class When : std::uint8_t { never, soon, now };
  enum class Count : std::uint8_t { fail, success, done };

  When when = When::never;
  Count count = Count::fail;
  double limit = 1;
  bool percent = false;
};

/// What each job reserves; 0 for no reservation.
struct Needs {
  unsigned cores = 0;
  unsigned gpus = 0;
};

enum class Resume : std::uint8_t { no, unfinished, failed };

inline constexpr unsigned most_jobs = 4096;

/// The command line of `drover run`.
struct Options {
  std::string command;
  InputOptions input;
  OutputOptions output;
  std::optional<unsigned> jobs;
  Needs needs;
  unsigned attempts = 1;
  Seconds delay{0};
  /// 0 for none.
  Seconds timeout{0};
  std::optional<Seconds> deadline;
  HaltOptions halt;
  std::string workdir;
  std::string joblog;
  Resume resume = Resume::no;
  ProgressStyle progress = ProgressStyle::none;
  /// Empty for none.
  std::string trace;
  bool dry_run = false;
  bool help = false;
  bool version = false;

  [[nodiscard]] bool watched() const {
    return !dry_run && (progress != ProgressStyle::none || !trace.empty());
  }
};

/// Parses the words after `run`, and the variables that stand for options. `cores` is what `-j 50%` refers
/// to.
Options parse_options(std::span<const std::string> words, unsigned cores);

/// The table of options for --help.
std::string describe_options();

}  // namespace drover::cli
