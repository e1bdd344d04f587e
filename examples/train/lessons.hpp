#pragma once

#include <cstdint>
#include <drover/training.hpp>

#include "network.hpp"

namespace train {

struct Settings {
  Network network{};
  int epochs = 5;
  int batch_size = 256;  ///< Images in a step of a group. Its workers divide them.
  double rate = 0.05;
  std::uint64_t seed = 1;
  bool fresh = false;
  bool quiet = false;
};

/// Trains the network on the topology, and returns its parameters.
std::vector<float> fit(drover::Pool& pool, const drover::Topology& topology, const Settings& settings,
                       const drover::Shared<fashion_mnist::Images>& images);

}  // namespace train
