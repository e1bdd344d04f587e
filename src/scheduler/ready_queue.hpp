#pragma once

#include <set>

#include "scheduler/job.hpp"

namespace drover::scheduler {

/// Ready jobs, by priority and then by order.
///
/// Most jobs arrive in the order in which they will leave, and cost one link. The others go in a tree.
class ReadyQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return line_.empty() && others_.empty(); }

  [[nodiscard]] Job* front() const noexcept {
    Job* first = line_.front();
    if (others_.empty()) return first;
    Job* other = *others_.begin();
    return first != nullptr && RunsEarlier()(first, other) ? first : other;
  }

  void push(Job& job) {
    if (line_.empty() || RunsEarlier()(line_.back(), &job)) {
      line_.push_back(job);
    } else if (RunsEarlier()(&job, line_.front())) {
      line_.push_front(job);
    } else {
      others_.insert(&job);
    }
  }

  void erase(Job& job) {
    if (job.linked()) {
      job.unlink();
    } else {
      others_.erase(&job);
    }
  }

  /// Some job for which `wanted` holds, or null. `wanted` may erase the job if it returns true.
  template <class Predicate>
  Job* find(Predicate wanted) const {
    for (Job* job = line_.front(); job != nullptr; job = line_.next(*job)) {
      if (wanted(*job)) return job;
    }
    for (Job* job : others_) {
      if (wanted(*job)) return job;
    }
    return nullptr;
  }

 private:
  List<Job> line_;
  std::set<Job*, RunsEarlier> others_;
};

}  // namespace drover::scheduler
