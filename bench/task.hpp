#pragma once

// The task that drover and its peers are given.

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace bench {

/// Computes for a time in proportion to `steps`, and returns `item`. It reads no clock, since that takes
/// longer than the shortest tasks.
[[gnu::noinline]] inline long task(long item, long steps) {
  auto state = static_cast<std::uint64_t>(item);
  asm volatile("" : "+r"(state), "+r"(steps));  // Or the compiler works out the loop for a known item.
  for (long step = 0; step < steps; ++step) state = (state ^ (state >> 29)) * 0x9E3779B97F4A7C15;
  asm volatile("" : : "r"(state));
  return item;
}

/// A cell of the stencil: two columns of tasks, each of which takes both results of the row before.
inline long cell(long left, long right, long steps) { return task(std::max(left, right), steps) + 1; }

/// Checks the sum of the results of the items from 0 to `count` - 1.
inline void check_sum(long sum, long count) {
  if (sum != count * (count - 1) / 2) throw std::runtime_error("the results are wrong");
}

/// Checks the last row of a stencil of `count` cells.
inline void check_stencil(long left, long right, long count) {
  if (left + right != count) throw std::runtime_error("the stencil is wrong");
}

}  // namespace bench
