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
      parent->children.insert(attempt->family.get());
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
  family.attempt = no_attempt;
  for (Family* child : family.children) child->parent = family.parent;
  if (family.parent) {
    family.parent->children.erase(&family);
    family.parent->children.merge(family.children);
    if (family.parent->ready.size() < family.ready.size()) family.parent->ready.swap(family.ready);
    family.parent->ready.merge(family.ready);
  }
  family.children.clear();
  family.ready.clear();
}

/// Gives a waiting worker one ready job from this family or those below it.
bool Scheduler::serve_from(Family& family, Worker& worker) {
  std::vector<Family*> families{&family};
  for (std::size_t i = 0; i < families.size(); ++i) {
    for (Job* job : families[i]->ready) {
      if (job->gang() > 0) {
        if (start_gang(*job)) return true;
      } else if (job->pin == no_worker || job->pin == worker.id) {
        assign(*job, worker, queue_budget);
        return true;
      }
    }
    families.insert(families.end(), families[i]->children.begin(), families[i]->children.end());
  }
  return false;
}

}  // namespace drover::scheduler
