#include "launch/slurm.hpp"

#include <drover/error.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>

namespace drover::detail {
namespace {

/// Slurm before 23.02 tells the time left only through squeue: as M:SS, H:MM:SS or D-HH:MM:SS, or as a word.
std::optional<Seconds> time_left_by_squeue() {
  // The user's SQUEUE_ variables are filters that could hide the job. One job of an array has the array's own
  // id, for which squeue lists them all.
  constexpr const char* command =
      "unset SQUEUE_ACCOUNT SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_STATES SQUEUE_USERS "
      "SQUEUE_LICENSES; timeout 10 squeue --noheader --format='%A %L' --jobs=\"$SLURM_JOB_ID\" 2>/dev/null "
      "</dev/null | awk '$1 == ENVIRON[\"SLURM_JOB_ID\"] { print $2 }'";
  const std::unique_ptr<FILE, int (*)(FILE*)> squeue(popen(command, "re"), pclose);
  std::array<char, 64> line{};
  if (!squeue || std::fgets(line.data(), line.size(), squeue.get()) == nullptr) return std::nullopt;
  const std::string text = line.data();
  try {
    return parse_duration(std::ranges::count(text, ':') == 1 ? "0:" + text : text);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Seconds> slurm_time_left() {
  if (std::getenv("SLURM_JOB_ID") == nullptr) return std::nullopt;
  const char* end = std::getenv("SLURM_JOB_END_TIME");
  if (end == nullptr) return time_left_by_squeue();
  const Seconds left =
      Seconds(std::strtod(end, nullptr)) - std::chrono::system_clock::now().time_since_epoch();
  // A job that runs past that time has had its limit raised since the variable was set.
  return left > Seconds(0) ? left : time_left_by_squeue();
}

}  // namespace

std::optional<Seconds> slurm_deadline() {
  constexpr Seconds widest_margin(60);
  const std::optional<Seconds> left = slurm_time_left();
  if (!left) return std::nullopt;
  return *left - std::min(widest_margin, *left / 4);
}

}  // namespace drover::detail
