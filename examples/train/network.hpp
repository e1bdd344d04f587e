#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "common/fashion_mnist.hpp"

namespace train {

/// A classifier with one hidden layer of rectified units. Its parameters are kept outside it, in one vector.
struct Network {
  int hidden = 64;

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::vector<float> random_parameters(std::uint64_t seed) const;

  /// Returns the mean cross-entropy of the chosen images, and writes its gradient.
  double loss(std::span<const float> parameters, const fashion_mnist::Images& images,
              std::span<const std::uint32_t> chosen, std::span<float> gradient) const;
  /// The share of the images that it labels rightly.
  [[nodiscard]] double accuracy(std::span<const float> parameters, const fashion_mnist::Images& images) const;
};

}  // namespace train
