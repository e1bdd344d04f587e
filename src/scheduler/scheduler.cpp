// The life of a job: blocked, ready, assigned, ended.

#include "scheduler/scheduler.hpp"

#include <algorithm>
#include <cassert>

namespace drover::scheduler {

Scheduler::Scheduler(Instructions& out, std::span<const int> processes, bool round_robin)
    : out_(out),
      round_robin_(round_robin),
      workers_(processes.size()),
      alive_(static_cast<int>(processes.size())),
      processes_alive_(static_cast<int>(std::set(processes.begin(), processes.end()).size())),
      idle_count_(alive_) {
  for (std::size_t i = 0; i < workers_.size(); ++i) {
    workers_[i].id = static_cast<WorkerId>(i);
    workers_[i].process = processes[i];
    idle_.push_back(workers_[i]);
  }
}

void Scheduler::submit(Job& job, std::span<Gate* const> after, AttemptId parent) {
  assert(job.state == Job::State::unsubmitted);
  if (job.turn == 0) job.turn = next_turn_++;
  if (parent != no_attempt) {
    // Never dealt: the next worker in the cycle could be waiting in an unrelated task, for this one's.
    job.edit_rules().family = family_of(parent);
  } else if (round_robin_ && job.pin == no_worker && job.gang() == 0 && job.attempt_number == 1) {
    job.pin = static_cast<WorkerId>(cursor_);
    job.dealt = true;
    cursor_ = (cursor_ + 1) % workers_.size();
  }
  if (after.empty()) return make_ready(job);

  const auto failed = std::ranges::find(after, Gate::State::failed, &Gate::state);
  if (failed != after.end()) return end(job, Ending::dependency, *failed);
  Rules& rules = job.edit_rules();
  rules.needs = std::vector<Need>(after.size());
  for (Gate* gate : after) {
    if (gate->state == Gate::State::open) continue;
    Need& need = rules.needs[rules.unmet++];
    need.job = &job;
    need.gate = gate;
    gate->needs.push_back(need);
  }
  if (rules.unmet == 0) return make_ready(job);
  job.state = Job::State::blocked;
  blocked_.push_back(job);
}

void Scheduler::pass(Job& job) {
  withdraw(job);
  job.screened = false;
  make_ready(job);
}

void Scheduler::make_ready(Job& job) {
  if (job.screened) {
    job.state = Job::State::blocked;
    return screened_.push_back(job);
  }
  if (job.pin != no_worker && workers_[job.pin].mode == Worker::Mode::lost) {
    if (!job.dealt) return end(job, Ending::lost);
    job.pin = no_worker;
  }
  if (std::max(job.gang(), 1) > alive_) return end(job, Ending::lost);
  job.state = Job::State::ready;
  items_ready_ += job.items;
  queue_of(job).push(job);
  if (job.pin != no_worker) with_pinned_.push_back(workers_[job.pin]);
  if (Family* family = guardian(job)) offer(*family, job);
}

/// Takes a job out of every list that it waits in.
void Scheduler::withdraw(Job& job) {
  if (job.state == Job::State::ready) {
    items_ready_ -= job.items;
    queue_of(job).erase(job);
    if (Family* family = guardian(job)) family->ready.erase(&job);
  } else if (job.state == Job::State::blocked) {
    job.unlink();
    if (job.rules) job.rules->needs.clear();
  }
  job.state = Job::State::unsubmitted;
}

void Scheduler::end(Job& job, Ending ending, const Gate* cause) {
  const bool running = job.state == Job::State::assigned;
  withdraw(job);
  job.state = Job::State::ended;
  out_.resolve(job, ending, cause);
  if (job.rules) {
    std::vector<Outcome> doomed;
    decide(job.rules->gate, ending == Ending::success, doomed);
    end_dependants(doomed);
  }
  if (!running) out_.retire(job);
}

void Scheduler::decide(Gate& gate, bool opened, std::vector<Outcome>& doomed) {
  gate.state = opened ? Gate::State::open : Gate::State::failed;
  while (Need* need = gate.needs.front()) {
    need->unlink();
    Job& job = *need->job;
    if (opened && --job.rules->unmet > 0) continue;
    withdraw(job);
    if (opened) {
      out_.unblocked(job, gate);
      make_ready(job);
    } else {
      job.state = Job::State::ended;
      doomed.push_back({&job, Ending::dependency, &gate});
    }
  }
}

/// Spreads a failure with a loop, because a chain can be longer than the stack is deep.
void Scheduler::end_dependants(std::vector<Outcome>& doomed) {
  for (std::size_t i = 0; i < doomed.size(); ++i) {
    const Outcome outcome = doomed[i];
    out_.resolve(*outcome.job, outcome.ending, outcome.cause);
    decide(outcome.job->rules->gate, false, doomed);
  }
  for (const Outcome& outcome : doomed) out_.retire(*outcome.job);
}

void Scheduler::open(Gate& gate) {
  std::vector<Outcome> none;
  decide(gate, true, none);
}

void Scheduler::fail(Gate& gate) {
  std::vector<Outcome> doomed;
  decide(gate, false, doomed);
  end_dependants(doomed);
}

void Scheduler::cancel(Job& job) {
  if (job.state == Job::State::ended || std::exchange(job.cancel_requested, true)) return;
  if (job.state == Job::State::assigned) return stop_attempts(job);
  end(job, Ending::cancelled);
}

void Scheduler::abandon(Job& job) {
  assert(job.state == Job::State::blocked || job.state == Job::State::ready);
  end(job, Ending::failure);
}

std::vector<Job*> Scheduler::unassigned() const {
  std::vector<Job*> jobs;
  const auto collect = [&](Job& job) {
    jobs.push_back(&job);
    return false;
  };
  for (const List<Job>* list : {&blocked_, &screened_}) {
    for (Job* job = list->front(); job != nullptr; job = list->next(*job)) jobs.push_back(job);
  }
  shared_.find(collect);
  retries_.find(collect);
  for (const Worker& worker : workers_) worker.pinned.find(collect);
  return jobs;
}

}  // namespace drover::scheduler
