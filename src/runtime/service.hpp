#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "scheduler/job.hpp"
#include "transport/clock.hpp"
#include "wire/message.hpp"

namespace drover::detail {

struct Fault;

/// A gate that a service keeps on the root, and opens or fails through `Root`.
struct Signal : scheduler::Gate {
  std::string name;              ///< For messages, such as "chunk 3 of array 1".
  std::shared_ptr<Fault> fault;  ///< Set before it fails.
};

/// A capability's part in one process. Its node calls it with the node's lock held, on any thread, so it
/// must never wait. An exception from it ends the job.
class Service {
 public:
  virtual ~Service() = default;

  virtual void receive(Message& message) = 0;

  /// Called after each burst of messages, for work that is cheaper when it is done once for many.
  virtual void settle() {}

  /// Called by the service thread. Returns the time by which it must be called again. To bring that time
  /// forward later, call `Node::attend`.
  virtual Nanos tick(Nanos /*now*/) { return never; }

  /// The last handle to a value has gone, and the value had reached this process.
  virtual void released(std::uint64_t /*value*/) {}

  /// On the root, without the node's lock: a run is over, or is about to be ended by force.
  virtual void end_run() {}

  /// For a worker: the task that it runs must not run again.
  virtual void forbid_repeat() {}

  /// A process has died. Messages to it are dropped from now on.
  virtual void lost(int /*process*/) {}

  /// On the root: gate `index` of `owner`, for `after`. It must live as long as `owner`. Throws `Error` if
  /// there is no such gate.
  virtual Signal& gate(Value& /*owner*/, std::uint64_t /*index*/) { throw_garbled("it names no gate"); }
};

}  // namespace drover::detail
