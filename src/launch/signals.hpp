#pragma once

#include <cstddef>

namespace drover::detail {

class Node;

/// Handles signals while it lives, and then puts back the handlers that it found.
///
/// SIGUSR1, and a first SIGINT or SIGTERM, wake the node's service thread, which reads `stop_signal`. A
/// second SIGINT or SIGTERM ends the process. A crash in a task says which task it was.
class SignalGuard {
 public:
  explicit SignalGuard(Node& node);
  SignalGuard(const SignalGuard&) = delete;
  SignalGuard& operator=(const SignalGuard&) = delete;
  ~SignalGuard();

 private:
  std::size_t slot_ = 0;
};

/// The signal that has asked the current runs to stop, or 0.
int stop_signal() noexcept;

/// For the C library to call at `exit`. If a run is in progress, it names the task that called `exit`, and
/// ends the other ranks, which would otherwise wait for ever.
void end_job_at_exit(int status, void* unused) noexcept;

}  // namespace drover::detail
