#pragma once

#include <sys/types.h>

#include <atomic>

#include "cli/system.hpp"

namespace drover::cli {

/// A small process that outlives this one, however it dies, to end the jobs that it leaves.
class Guardian {
 public:
  /// Guards one job while it lives.
  class Ward {
   public:
    Ward(const Guardian& guardian, pid_t job);
    Ward(const Ward&) = delete;
    Ward& operator=(const Ward&) = delete;
    ~Ward() {
      if (cell_ != nullptr) *cell_ = 0;
    }

   private:
    std::atomic<pid_t>* cell_ = nullptr;
  };

  /// Forks, so it must be made before there are threads or MPI.
  Guardian();
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  ~Guardian();

 private:
  [[noreturn]] void watch(int lifeline) const;

  /// In memory that both processes share.
  std::atomic<pid_t>* jobs_;
  pid_t pid_;
  Fd lifeline_;
};

}  // namespace drover::cli
