#pragma once

// An updater turns a gradient into a change of the parameters. It is anything that can be a task and takes a
// `const Update<T>&`. If it keeps numbers for each parameter, it names them in a static member `state`.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

namespace drover {

/// One step of one worker group, on the slice of one server. All the numbers' spans have the slice's length.
template <class T>
struct Update {
  std::span<T> parameters;
  std::span<const T> gradient;          ///< The group's average.
  std::span<const std::span<T>> state;  ///< One for each name in the updater's `state`. They start as zeros.
  std::size_t first = 0;                ///< Where the slice begins among all parameters.
  std::int64_t step = 0;                ///< How many steps the group had made before this one.
};

/// Gradient descent: `velocity = momentum * velocity + gradient`, then `parameter -= rate * velocity`.
struct Sgd {
  double rate = 0.01;
  double momentum = 0;

  static constexpr std::array state{"velocity"};

  template <class T>
  void operator()(const Update<T>& update) const {
    const auto pace = static_cast<T>(rate);
    const auto kept = static_cast<T>(momentum);
    const std::span<T> velocity = update.state[0];
    for (std::size_t i = 0; i < velocity.size(); ++i) {
      velocity[i] = kept * velocity[i] + update.gradient[i];
      update.parameters[i] -= pace * velocity[i];
    }
  }
};

/// `squares += gradient * gradient`, then `parameter -= rate * gradient / (sqrt(squares) + epsilon)`.
struct AdaGrad {
  double rate = 0.01;
  double epsilon = 1e-8;

  static constexpr std::array state{"squares"};

  template <class T>
  void operator()(const Update<T>& update) const {
    const auto pace = static_cast<T>(rate);
    const auto least = static_cast<T>(epsilon);
    const std::span<T> squares = update.state[0];
    for (std::size_t i = 0; i < squares.size(); ++i) {
      squares[i] += update.gradient[i] * update.gradient[i];
      update.parameters[i] -= pace * update.gradient[i] / (std::sqrt(squares[i]) + least);
    }
  }
};

}  // namespace drover
