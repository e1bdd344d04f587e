#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// What travels between the root and a worker for one attempt at a job.
namespace drover::cli {

struct Launch {
  std::uint64_t number = 0;
  unsigned slot = 0;
  std::string command;
  /// Empty for the worker's own.
  std::string workdir;
  /// In seconds; 0 for none.
  double timeout = 0;
  /// What is reserved for it; empty where nothing is.
  std::vector<int> cores;
  std::vector<std::string> gpus;
  /// Output is sent as it comes, not gathered into large chunks.
  bool eager = false;
};

struct Chunk {
  std::uint64_t number = 0;
  /// 0 for standard output, 1 for standard error.
  std::uint8_t stream = 0;
  std::string bytes;
};

struct Ending {
  /// As in a `Record`.
  double start = 0;
  double runtime = 0;
  std::uint64_t received = 0;
  int status = 0;
  int signal = 0;
  /// It was ended because the run stopped, and so has no result.
  bool interrupted = false;
  /// The output that no chunk has carried, which for most jobs is all.
  std::string out;
  std::string err;
};

}  // namespace drover::cli
