#pragma once

#include <drover/run.hpp>

#include <memory>

#include "launch/control.hpp"
#include "runtime/node.hpp"

namespace drover::detail {

class ForkHelper;
class Observer;

/// One process's part of a pool, assembled: its node, its services and its workers.
class Engine {
 public:
  /// Collective; `network` is null for a pool of threads.
  Engine(const Config& config, std::unique_ptr<Network> network);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// Collective: calls the driver on the root, serves tasks elsewhere, and returns the root's status.
  int run(DriverRef driver);

  [[nodiscard]] Node& node() const noexcept { return *node_; }

 private:
  void assemble(const Config& settings);
  void add_workers(const Config& settings, const std::shared_ptr<const ForkHelper>& helper);
  int drive(DriverRef driver);
  int end_halted(Root& root, int status) const;

  std::unique_ptr<Node> node_;
  Control* control_ = nullptr;
  Observer* observer_ = nullptr;  ///< Only on the root, and only if the settings ask for one.
  bool has_journal_ = false;
  bool running_ = false;
};

/// Forks the helper from which `isolate` gets its children, unless MPI has started. Whether any run will
/// isolate is not known yet: the root's configuration comes through MPI.
void fork_helper_before_mpi();

/// Adds the services beyond the runtime's own. In services.cpp, which is the one list of them.
void add_services(Node& node, const Config& config);

}  // namespace drover::detail
