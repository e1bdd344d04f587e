#include "network.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace train {
namespace {

using Eigen::Index;
using Eigen::MatrixXf;
using Eigen::VectorXf;

constexpr Index inputs = fashion_mnist::image_size;
constexpr Index outputs = fashion_mnist::classes;

/// The layers' views of a vector of parameters, or of its gradient.
template <class Matrix, class Vector>
struct Layers {
  template <class Number>
  Layers(std::span<Number> numbers, Index hidden)
      : hidden_weights(numbers.data(), hidden, inputs),
        output_weights(hidden_weights.data() + hidden_weights.size(), outputs, hidden),
        hidden_bias(output_weights.data() + output_weights.size(), hidden),
        output_bias(hidden_bias.data() + hidden, outputs) {}

  Eigen::Map<Matrix> hidden_weights;
  Eigen::Map<Matrix> output_weights;
  Eigen::Map<Vector> hidden_bias;
  Eigen::Map<Vector> output_bias;
};
using ConstLayers = Layers<const MatrixXf, const VectorXf>;
using MutableLayers = Layers<MatrixXf, VectorXf>;

/// What the network makes of some images, with a column for each.
struct Pass {
  Pass(const ConstLayers& layers, const fashion_mnist::Images& images, std::span<const std::uint32_t> chosen)
      : pixels(inputs, std::ssize(chosen)) {
    // Images differ most in their brightness. Left in, it would force the rate down.
    constexpr float scale = 1.0F / 90;
    for (Index column = 0; column < pixels.cols(); ++column) {
      auto image = pixels.col(column).array();
      std::ranges::copy(images.image(chosen[column]), pixels.col(column).data());
      image = (image - image.mean()) * scale;
    }
    units.noalias() = layers.hidden_weights * pixels;
    units = (units.colwise() + layers.hidden_bias).cwiseMax(0.0F);
    scores.noalias() = layers.output_weights * units;
    scores.colwise() += layers.output_bias;
  }

  MatrixXf pixels;
  MatrixXf units;
  MatrixXf scores;
};

}  // namespace

std::size_t Network::size() const { return (inputs + 1) * hidden + (hidden + 1) * outputs; }

std::vector<float> Network::random_parameters(std::uint64_t seed) const {
  std::vector<float> parameters(size());
  MutableLayers layers(std::span<float>{parameters}, hidden);
  std::mt19937_64 random(seed);
  for (auto* weights : {&layers.hidden_weights, &layers.output_weights}) {
    const float bound = 1 / std::sqrt(static_cast<float>(weights->cols()));
    std::generate_n(weights->data(), weights->size(),
                    [&] { return std::uniform_real_distribution(-bound, bound)(random); });
  }
  return parameters;
}

double Network::loss(std::span<const float> parameters, const fashion_mnist::Images& images,
                     std::span<const std::uint32_t> chosen, std::span<float> gradient) const {
  const ConstLayers layers(parameters, hidden);
  Pass pass(layers, images, chosen);
  const auto count = static_cast<float>(chosen.size());

  // The scores become the loss's derivatives: the softmax, less one at the right label.
  double total = 0;
  for (Index column = 0; column < pass.scores.cols(); ++column) {
    auto scores = pass.scores.col(column).array();
    const Index label = images.labels[chosen[column]];
    scores -= scores.maxCoeff();
    total -= scores(label);
    scores = scores.exp();
    const float sum = scores.sum();
    total += std::log(sum);
    scores /= sum * count;
    scores(label) -= 1 / count;
  }

  MatrixXf by_unit = layers.output_weights.transpose() * pass.scores;
  by_unit = (pass.units.array() > 0).select(by_unit, 0.0F);
  MutableLayers slopes(gradient, hidden);
  slopes.output_weights.noalias() = pass.scores * pass.units.transpose();
  slopes.output_bias = pass.scores.rowwise().sum();
  slopes.hidden_weights.noalias() = by_unit * pass.pixels.transpose();
  slopes.hidden_bias = by_unit.rowwise().sum();
  return total / count;
}

double Network::accuracy(std::span<const float> parameters, const fashion_mnist::Images& images) const {
  constexpr std::size_t at_a_time = 256;
  std::size_t right = 0;
  for (std::size_t first = 0; first < images.size(); first += at_a_time) {
    std::vector<std::uint32_t> chosen(std::min(at_a_time, images.size() - first));
    std::iota(chosen.begin(), chosen.end(), first);
    const Pass pass(ConstLayers(parameters, hidden), images, chosen);
    for (Index column = 0; column < pass.scores.cols(); ++column) {
      Index best = 0;
      pass.scores.col(column).maxCoeff(&best);
      right += best == images.labels[chosen[column]] ? 1 : 0;
    }
  }
  return static_cast<double>(right) / static_cast<double>(images.size());
}

}  // namespace train
