#pragma once

#include <drover/run.hpp>

#include <memory>

#include "runtime/node.hpp"

namespace drover::detail {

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
  class Control;

  int drive(DriverRef driver);

  std::unique_ptr<Node> node_;
  Control* control_ = nullptr;
  bool running_ = false;
};

/// Adds the services beyond the runtime's own. In services.cpp, which is the one list of them.
void add_services(Node& node, const Config& config);

}  // namespace drover::detail
