#pragma once

#include <sys/types.h>

#include <string>

#include "isolate/descriptor.hpp"

namespace drover::detail {

/// A parent's hold on a child process. Closing `lifeline`, or writing to it, kills the child and whatever
/// the child has started; so they cannot outlive the parent, however that ends.
struct ChildProcess {
  Descriptor socket;
  Descriptor lifeline;  ///< Becomes readable when the child has died.

  void kill() const noexcept;
  /// Waits for its end, and says what happened, such as "crashed with SIGSEGV".
  [[nodiscard]] std::string await_end() const;
};

/// A copy of this process as it is now, which forks children on request. A process that has initialised
/// MPI cannot fork safely, and starting the program anew would run `main` twice.
class ForkHelper {
 public:
  /// A child calls this with its end of the socket and the memory that `spawn` was given. It never returns.
  using ChildMain = void (*)(Descriptor socket, Descriptor memory);

  explicit ForkHelper(ChildMain child_main);
  ForkHelper(const ForkHelper&) = delete;
  ForkHelper& operator=(const ForkHelper&) = delete;
  ~ForkHelper();

  /// From any thread.
  [[nodiscard]] ChildProcess spawn(const Descriptor& memory) const;

 private:
  Descriptor requests_;
  pid_t pid_ = -1;
};

}  // namespace drover::detail
