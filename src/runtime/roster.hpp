#pragma once

#include <drover/worker_info.hpp>

#include <string>
#include <vector>

#include "wire/message.hpp"

namespace drover::detail {

struct ProcessInfo {
  std::string host;
  int pid = 0;
  int first_worker = 0;
  int workers = 0;
};

/// Who is where. Every process has the same roster, and process 0 is the root.
class Roster {
 public:
  void add_process(const std::string& host, int pid, int workers) {
    const auto rank = static_cast<int>(processes_.size());
    processes_.push_back({host, pid, static_cast<int>(workers_.size()), workers});
    for (int i = 0; i < workers; ++i) workers_.push_back({static_cast<int>(workers_.size()), rank, host});
  }

  [[nodiscard]] const std::vector<ProcessInfo>& processes() const noexcept { return processes_; }
  [[nodiscard]] const std::vector<WorkerInfo>& workers() const noexcept { return workers_; }

  [[nodiscard]] Address address_of(int worker) const noexcept {
    const int rank = workers_[worker].rank;
    return {rank, worker - processes_[rank].first_worker};
  }

  /// The id of the worker at an address that came in a message.
  [[nodiscard]] int worker_at(Address address) const {
    if (address.process < 0 || address.process >= std::ssize(processes_) || address.slot < 0 ||
        address.slot >= processes_[address.process].workers) {
      throw_garbled("it names a worker that does not exist");
    }
    return processes_[address.process].first_worker + address.slot;
  }

 private:
  std::vector<ProcessInfo> processes_;
  std::vector<WorkerInfo> workers_;
};

}  // namespace drover::detail
