#pragma once

#include <sys/types.h>

#include <vector>

namespace drover::cli {

/// The cores, or hardware threads, that a process may run on; 0 is the calling thread.
std::vector<int> allowed_cores(pid_t process = 0);

/// While it lives, the calling thread and the processes that it starts run on these cores, if there are any.
class Binding {
 public:
  explicit Binding(const std::vector<int>& cores);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding();

 private:
  std::vector<int> before_;
};

}  // namespace drover::cli
