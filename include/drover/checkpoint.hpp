#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace drover {

/// A type that parameters can have.
template <class T>
concept Parameter = std::same_as<T, float> || std::same_as<T, double>;

/// Where a training stands, in a form that no topology shapes.
template <Parameter T>
struct Checkpoint {
  std::vector<T> parameters{};
  std::map<std::string, std::vector<T>> state{};  ///< The updater's, by name; each as long as `parameters`.
  std::vector<std::int64_t> steps{};              ///< How many of each worker group's steps are in it.
  std::int64_t curve_rows = 0;                    ///< How many values those steps recorded in the workspace.

  /// Throws `Error` if the file is missing or damaged, or has a later format or another type of number.
  [[nodiscard]] static Checkpoint load(const std::filesystem::path& file);
  /// Replaces the file atomically: after a crash it is whole, either old or new.
  void save(const std::filesystem::path& file) const;

  friend bool operator==(const Checkpoint&, const Checkpoint&) = default;
};

}  // namespace drover
