#pragma once

#include <memory>
#include <vector>

#include "isolate/descriptor.hpp"
#include "runtime/machine.hpp"
#include "runtime/roster.hpp"
#include "runtime/trail.hpp"

namespace drover::detail {

/// The first message that a child gets.
struct ChildSetup {
  std::vector<ProcessInfo> processes;
  Address address;
  WorkerSetup placement;
};

struct UnmapTrail {
  void operator()(Trail* trail) const noexcept;
};

/// The trail in a file of shared memory.
std::unique_ptr<Trail, UnmapTrail> map_trail(const Descriptor& memory);

/// A child's whole life. It has a node of its own with one worker and no services, and every message goes
/// through its parent, so tasks reach the services just as they do from a thread.
[[noreturn]] void child_main(Descriptor socket, Descriptor memory);

}  // namespace drover::detail
