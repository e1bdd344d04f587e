#pragma once

#include <sys/types.h>

#include <vector>

#include "cli/system.hpp"

namespace drover::cli {

/// How long processes have between SIGTERM and SIGKILL.
inline constexpr std::chrono::milliseconds term_grace{500};

/// A job's process group, and the groups that its descendants have made, as `timeout` and `mpirun` do.
class Family {
 public:
  explicit Family(pid_t leader);

  /// Sends SIGTERM, to stopped processes too.
  void terminate() const;
  void kill() const;
  /// Whether any process is left, if only as a zombie.
  [[nodiscard]] bool exists() const;

 private:
  void send(int signal) const;

  std::vector<pid_t> groups_;
};

/// Whether the group has a process that is not a zombie. Slow unless the group is gone.
bool group_runs(pid_t group);

}  // namespace drover::cli
