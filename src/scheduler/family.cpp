// Nested jobs. Only attempts that are running have a family: one that ends hands its descendants to its
// parent, so the tree is never deeper than the workers' stacks, however long a chain of submissions grows.

#include "scheduler/scheduler.hpp"

namespace drover::scheduler {

std::shared_ptr<Family> Scheduler::family_of(AttemptId id) {
  Attempt* attempt = find(id);
  if (attempt == nullptr) return nullptr;
  if (!attempt->family) {
    attempt->family = std::make_shared<Family>();
    attempt->family->attempt = id;
    if (Family* parent = guardian(*attempt->job)) {
      attempt->family->parent = attempt->job->rules->family;
      parent->children.emplace(id, attempt->family.get());
    }
  }
  return attempt->family;
}

/// The family of the job's nearest running ancestor.
Family* Scheduler::guardian(Job& job) {
  if (!job.rules) return nullptr;
  std::shared_ptr<Family>& family = job.rules->family;
  while (family && family->attempt == no_attempt) family = std::shared_ptr(family->parent);
  return family.get();
}

void Scheduler::dissolve(Family& family) {
  const AttemptId id = std::exchange(family.attempt, no_attempt);
  for (const auto& [key, child] : family.children) child->parent = family.parent;
  if (family.parent) {
    family.parent->children.erase(id);
    family.parent->children.merge(family.children);
    if (family.parent->ready.size() < family.ready.size()) family.parent->ready.swap(family.ready);
    family.parent->ready.merge(family.ready);
  }
  family.children.clear();
  family.ready.clear();
}

/// Adds a ready job, and has the ancestors that wait look for work again.
void Scheduler::offer(Family& family, Job& job) {
  family.ready.insert(&job);
  for (Family* up = &family; up != nullptr && std::exchange(up->watched, false); up = up->parent.get()) {
    Worker& worker = workers_[worker_of(up->attempt)];
    if (worker.waits_in == up->attempt && !worker.Link<Waits>::linked()) waiters_.push_back(worker);
  }
}

/// Gives a waiting worker one ready job from this family or those below it. If there is none, the worker is
/// left alone until the next `offer`, so that a dispatch does not take longer the more workers wait.
bool Scheduler::serve_from(Family& family, Worker& worker) {
  std::vector<Family*> families{&family};
  bool gang_waits = false;
  for (std::size_t i = 0; i < families.size(); ++i) {
    families[i]->watched = true;
    for (Job* job : families[i]->ready) {
      if (job->gang() > 0) {
        if (start_gang(*job)) return true;
        gang_waits = true;
      } else if (job->pin == no_worker || job->pin == worker.id) {
        assign(*job, worker, queue_budget);
        return true;
      }
    }
    for (const auto& [key, child] : families[i]->children) families.push_back(child);
  }
  if (!gang_waits) worker.Link<Waits>::unlink();
  return false;
}

}  // namespace drover::scheduler
