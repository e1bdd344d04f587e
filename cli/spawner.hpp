#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "cli/attempt.hpp"
#include "cli/guardian.hpp"

namespace drover::cli {

/// Starts jobs, from any thread. Each process makes one, before it has threads or MPI.
class Spawner {
 public:
  explicit Spawner(bool launched);

  /// The functions that bash exported, as NAME=VALUE.
  [[nodiscard]] std::vector<std::string> functions() const;
  /// Adds variables that this process lacks. No job may be starting.
  void adopt(const std::vector<std::string>& variables);

  /// Starts the job in a process group of its own, with these as its standard output and error.
  [[nodiscard]] pid_t spawn(const Launch& launch, int out, int err) const;

  [[nodiscard]] const Guardian& guardian() const { return guardian_; }

 private:
  [[nodiscard]] bool defines(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> shell_words(const Launch& launch) const;

  bool launched_;
  std::vector<std::string> environment_;
  /// Bash's path, or nothing if there is none.
  std::string bash_;
  Guardian guardian_;
  Fd no_input_;
};

}  // namespace drover::cli
