// Who gets which ready job.

#include <algorithm>
#include <set>

#include "scheduler/scheduler.hpp"

namespace drover::scheduler {

void Scheduler::dispatch() {
  const bool top_up = retries_.empty() || place_retries();
  if (!waiters_.empty()) serve_waiters();
  serve_shared(top_up);
  if (!with_pinned_.empty()) serve_pinned();
  if (idle_count_ > 0 && idle_count_ + waiting_count_ + stuck_count_ == alive_) jump_queue();
}

ReadyQueue& Scheduler::queue_of(const Job& job) {
  if (job.pin != no_worker) return workers_[job.pin].pinned;
  return job.rules && job.rules->avoid != no_worker ? retries_ : shared_;
}

/// The work that a job adds to a queue. A whole budget makes it travel alone.
Nanos Scheduler::cost_of(const Job& job) noexcept {
  // Even an empty task costs the worker about this, which bounds the length of a queue.
  constexpr double overhead = 100;
  if (job.kind == nullptr || job.kind->nanos_per_item < 0) return queue_budget;
  if (job.rules && (job.rules->gang > 0 || job.rules->losses > 0)) return queue_budget;
  const double nanos = overhead + job.kind->nanos_per_item * job.items;
  return Nanos(static_cast<std::int64_t>(std::min(nanos, static_cast<double>(queue_budget.count()))));
}

bool Scheduler::fits(const Worker& worker, Nanos cost) noexcept {
  return worker.mode == Worker::Mode::idle ||
         (worker.mode == Worker::Mode::busy && worker.load < queue_budget && cost < queue_budget);
}

void Scheduler::assign(Job& job, Worker& worker, Nanos cost) {
  const AttemptId host = worker.waits_in;
  withdraw(job);
  job.state = Job::State::assigned;
  job.attempt = open_attempt(job, worker, cost);
  out_.send({.job = job, .worker = worker.id, .attempt = job.attempt, .host = host, .gang = {}});
}

/// Starts a gang on all of its members, if enough workers are free for it now.
bool Scheduler::start_gang(Job& job) {
  const int size = job.gang();
  std::vector<WorkerId> chosen;
  // A member to a process where the pool allows it, so that whether a team can have a communicator does
  // not depend on timing.
  std::set<int> processes;
  const auto consider = [&](const Worker& worker) {
    if (std::ssize(chosen) < size && (size > processes_alive_ || processes.insert(worker.process).second)) {
      chosen.push_back(worker.id);
    }
  };
  for (const Family* family = guardian(job); family != nullptr; family = family->parent.get()) {
    const Worker& worker = workers_[worker_of(family->attempt)];
    if (worker.waits_in == family->attempt) consider(worker);
  }
  if (std::ssize(chosen) + idle_count_ < size) return false;
  for (Worker* worker = idle_.front(); worker != nullptr && std::ssize(chosen) < size;
       worker = idle_.next(*worker)) {
    consider(*worker);
  }
  if (std::ssize(chosen) < size) return false;

  std::ranges::sort(chosen);
  withdraw(job);
  job.state = Job::State::assigned;
  Rules& rules = *job.rules;
  rules.members.clear();
  rules.members_running = size;
  std::vector<AttemptId> hosts;
  for (const WorkerId id : chosen) {
    hosts.push_back(workers_[id].waits_in);
    rules.members.push_back(open_attempt(job, workers_[id], queue_budget));
  }
  job.attempt = rules.members.front();
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    out_.send(
        {.job = job, .worker = chosen[i], .attempt = rules.members[i], .host = hosts[i], .gang = chosen});
  }
  return true;
}

/// Gives further attempts to workers other than those they failed on. Returns whether none is left.
bool Scheduler::place_retries() {
  const auto place = [this](Job& job) {
    const Nanos cost = cost_of(job);
    for (const auto* workers : {&idle_, &hungry_}) {
      Worker* worker = workers->front();
      if (worker != nullptr && worker->id == job.rules->avoid && alive_ > 1) worker = workers->next(*worker);
      if (worker != nullptr && fits(*worker, cost)) {
        assign(job, *worker, cost);
        return true;
      }
    }
    return false;
  };
  while (!retries_.empty() && place(*retries_.front())) {
  }
  return retries_.empty();
}

void Scheduler::serve_waiters() {
  for (Worker* worker = waiters_.front(); worker != nullptr;) {
    const std::shared_ptr<Family>& family = find(worker->waits_in)->family;
    Worker* next = waiters_.next(*worker);
    if (!family) worker->Link<Waits>::unlink();
    const bool served = family && serve_from(*family, *worker);
    // A gang may have taken the next waiter too.
    worker = served && next != nullptr && next->waits_in == no_attempt ? waiters_.front() : next;
  }
}

void Scheduler::serve_shared(bool top_up) {
  while (Job* job = shared_.front()) {
    // A gang at the front holds back all that is behind it, or small jobs would starve it.
    if (job->gang() > 0) {
      if (!start_gang(*job)) return;
      continue;
    }
    Worker* worker = idle_.empty() && top_up ? hungry_.front() : idle_.front();
    if (worker == nullptr) return;
    Job* own = worker->pinned.front();
    const bool own_first = own != nullptr && RunsEarlier()(own, job);
    Job& next = own_first ? *own : *job;
    const Nanos cost = cost_of(next);
    if (fits(*worker, cost)) {
      assign(next, *worker, cost);
    } else if (own_first) {
      worker->Link<Room>::unlink();  // Its queue must drain for the long job that is pinned to it.
    } else {
      return;
    }
  }
}

void Scheduler::serve_pinned() {
  for (Worker* worker = with_pinned_.front(); worker != nullptr;) {
    Worker* next = with_pinned_.next(*worker);
    bool held_back = false;
    while (Job* job = worker->pinned.front()) {
      const Nanos cost = cost_of(*job);
      if (!fits(*worker, cost)) break;
      held_back = !shared_.empty() && RunsEarlier()(shared_.front(), job);
      if (held_back) break;
      assign(*job, *worker, cost);
    }
    if (!held_back) worker->Link<Pinned>::unlink();
    worker = next;
  }
}

/// When every worker is idle or waiting, holding one back for a gang or a retry would be a deadlock.
void Scheduler::jump_queue() {
  const auto start = [this](Job& job) {
    if (job.gang() > 0) return start_gang(job);
    assign(job, *idle_.front(), cost_of(job));
    return true;
  };
  if (retries_.find(start) != nullptr || shared_.find(start) != nullptr) return;
  for (Worker* worker = with_pinned_.front(); worker != nullptr; worker = with_pinned_.next(*worker)) {
    Job* job = worker->pinned.front();
    if (job != nullptr && worker->mode == Worker::Mode::idle) return assign(*job, *worker, cost_of(*job));
  }
}

}  // namespace drover::scheduler
