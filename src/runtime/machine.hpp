#pragma once

#include <string>

namespace drover::detail {

std::string host_name();

/// How many cores this process may use, by its affinity and its control group's quota.
int usable_cores();

/// Where a process's workers run, and at what priority.
struct WorkerSetup {
  int workers = 1;
  int nice = 0;
  bool launched = false;

  /// Each worker's thread calls this first. If a launcher has bound the process to fewer cores than it has
  /// workers, the thread leaves that binding.
  void apply() const;
};

}  // namespace drover::detail
