#pragma once

#include <string>
#include <vector>

#include "cli/options.hpp"

namespace drover::cli {

/// What one process has been given.
struct Share {
  std::vector<int> cores;
  /// As CUDA_VISIBLE_DEVICES names them.
  std::vector<std::string> gpus;
  /// No other process sees these GPUs, even if it has the same names for its own.
  bool private_gpus = false;
  /// How many jobs its limit on open files allows.
  unsigned room = 0;
};

/// A worker, and the share of its process.
struct Offer {
  int worker = 0;
  int rank = 0;
  std::string host;
  Share share;
};

/// A worker that runs jobs, and what is reserved for each of them.
struct Slot {
  int worker = 0;
  std::string host;
  std::vector<int> cores;
  std::vector<std::string> gpus;
};

std::vector<std::string> visible_gpus();

/// This process's share. Raises its limit on open files, if `jobs` need that and it may.
Share measure_share(bool launched, unsigned jobs);

/// Deals out each host's cores and GPUs among its workers, evenly over ranks. Workers for which there is
/// too little are left out. Throws if that is all of them.
std::vector<Slot> plan_slots(const std::vector<Offer>& offers, Needs needs);

}  // namespace drover::cli
