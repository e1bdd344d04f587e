#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "cli/census.hpp"
#include "cli/options.hpp"
#include "cli/pattern.hpp"
#include "cli/results.hpp"

namespace drover::cli {

struct Job {
  /// Its place in the input, from 1.
  std::uint64_t number = 0;
  Fields fields;
  /// The command, for slot 1.
  std::string command;
  /// What the joblog knows it by, where that cannot be the command.
  std::optional<std::uint64_t> mark;
};

/// Turns the input into jobs, one at a time.
class Jobs {
 public:
  /// The options must outlive it.
  explicit Jobs(const Options& options);

  Read next(Job& job);
  /// Starts a count of the jobs. The options must ask for something that needs one.
  [[nodiscard]] Census census() const { return {inputs_, rows_per_job()}; }
  /// After `waiting`, the descriptor to wait for.
  [[nodiscard]] int fd() const { return inputs_.fd(); }

  /// Whether a job's number decides what it does or where its files go. Known after the first job.
  [[nodiscard]] bool uses_number() const;
  [[nodiscard]] std::string command(const Job& job, unsigned slot) const;
  /// Empty without --workdir.
  [[nodiscard]] std::string workdir(const Job& job, unsigned slot) const;
  [[nodiscard]] std::optional<ResultFiles> results(const Job& job, unsigned slot) const;

 private:
  struct Patterns {
    Fields names;
    Pattern command;
    Pattern workdir;
    Pattern results;
  };

  [[nodiscard]] unsigned rows_per_job() const;
  void compile();
  void check_columns() const;
  std::optional<std::uint64_t> mark(const Job& job);

  const Options& options_;
  Inputs inputs_;
  /// Made after the first row, which the header comes with.
  std::optional<Patterns> patterns_;
  std::size_t needed_columns_ = 0;
  bool marked_ = false;
  std::unordered_map<std::uint64_t, std::uint32_t> repeats_;

  Fields fields_;
  std::optional<std::string> uneven_row_;
  std::uint64_t rows_ = 0;
  std::uint64_t made_ = 0;
};

}  // namespace drover::cli
