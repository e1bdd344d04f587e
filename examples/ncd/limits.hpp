#pragma once

#include <cstddef>

namespace ncd {

inline constexpr std::size_t mebibyte = std::size_t{1} << 20U;

inline constexpr std::size_t max_files = 5000;
inline constexpr std::size_t max_file_bytes = 64 * mebibyte;
inline constexpr std::size_t max_total_bytes = 1024 * mebibyte;

/// Scoring a tree looks at every quartet: 4e10 of them at the upper limit.
inline constexpr std::size_t min_leaves = 4;
inline constexpr std::size_t max_leaves = 1000;

/// Keeps every sum and difference of distances finite.
inline constexpr double max_distance = 1e100;

}  // namespace ncd
