#pragma once

#include <optional>

#include "runtime/node.hpp"

namespace drover::detail {

/// The status of a run that stopped in time and can be resumed: EX_TEMPFAIL.
inline constexpr int status_stopped = 75;

/// Carries the end of a run from the root to the other processes, and a reason to stop the other way.
class Control final : public Service {
 public:
  /// With `polls`, the thread in `await` polls the network, because no idle worker would.
  Control(Node& node, Nanos deadline, bool polls) : node_(node), deadline_(deadline), polls_(polls) {}

  /// Signals count only between these two. Without the node's lock.
  void begin_run();
  void end_run() override;

  /// On the root: ends the other processes' `await`.
  void announce(int status);
  /// Elsewhere: returns the root's status.
  int await();

  void receive(Message& message) override;
  Nanos tick(Nanos time) override;

 private:
  void stop_for(int signal);

  Node& node_;
  Nanos deadline_;
  bool polls_;
  bool listening_ = false;
  Bell bell_;
  std::optional<int> status_;
};

}  // namespace drover::detail
