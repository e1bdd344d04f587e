// The life of a job: blocked, ready, assigned, ended.

#include "scheduler/scheduler.hpp"

#include <algorithm>
#include <cassert>

namespace drover::scheduler {
namespace {

std::uint32_t slot_of(AttemptId id) { return static_cast<std::uint32_t>(id); }
std::uint32_t generation_of(AttemptId id) { return static_cast<std::uint32_t>(id >> 32U); }

}  // namespace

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
  queue_of(job).push(job);
  if (job.pin != no_worker) with_pinned_.push_back(workers_[job.pin]);
  if (Family* family = guardian(job)) family->ready.insert(&job);
}

/// Takes a job out of every list that it waits in.
void Scheduler::withdraw(Job& job) {
  if (job.state == Job::State::ready) {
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

void Scheduler::stop_attempts(Job& job) {
  const std::span<const AttemptId> ids =
      job.gang() > 0 ? std::span<const AttemptId>(job.rules->members) : std::span(&job.attempt, 1);
  for (const AttemptId id : ids) {
    if (const Attempt* attempt = find(id)) out_.stop(attempt->worker, id);
  }
}

void Scheduler::started(AttemptId id, Nanos now) {
  Attempt* attempt = find(id);
  if (attempt == nullptr || std::exchange(attempt->started, true)) return;
  const Rules* rules = attempt->job->rules.get();
  if (rules == nullptr || rules->timeout <= Nanos(0)) return;
  attempt->deadline = now + std::min(rules->timeout, Nanos::max() - now);
  timers_.emplace(*attempt->deadline, id);
}

void Scheduler::stalled(AttemptId id) {
  Attempt* attempt = find(id);
  if (attempt == nullptr) return;
  Worker& worker = workers_[attempt->worker];
  worker.load += queue_budget - std::exchange(attempt->cost, queue_budget);
  refresh(worker);
}

void Scheduler::finished(AttemptId id, Nanos elapsed) {
  const Attempt* attempt = find(id);
  if (attempt == nullptr) return;
  const Job& job = *attempt->job;
  if (job.kind != nullptr && job.items > 0) {
    // Halving forgets one slow task after a few quick ones, and learns of a slow spell as fast.
    const double sample = static_cast<double>(elapsed.count()) / job.items;
    double& estimate = job.kind->nanos_per_item;
    estimate = estimate < 0 ? sample : (estimate + sample) / 2;
  }
  close_attempt(id, Ending::success);
}

void Scheduler::failed(AttemptId id) {
  if (find(id) != nullptr) close_attempt(id, Ending::failure);
}

void Scheduler::returned(AttemptId id) {
  if (find(id) == nullptr) return;
  Job& job = free_attempt(id);
  assert(job.gang() == 0 && job.state == Job::State::assigned);
  job.state = Job::State::unsubmitted;
  if (job.cancel_requested) return end(job, Ending::cancelled);
  make_ready(job);
}

/// Records the first fault of the current attempt, and asks whatever still runs of it to stop.
void Scheduler::condemn(Job& job, Ending ending) {
  Rules& rules = job.edit_rules();
  if (rules.verdict != Ending::success) return;
  rules.verdict = ending;
  stop_attempts(job);
}

bool Scheduler::may_retry(const Job& job) noexcept {
  return !job.cancel_requested && job.rules->repeatable && job.attempt_number <= job.rules->retries;
}

void Scheduler::close_attempt(AttemptId id, Ending ending) {
  const WorkerId worker = find(id)->worker;
  Job& job = free_attempt(id);
  if (ending != Ending::success) condemn(job, ending);
  if (job.gang() > 0 && --job.rules->members_running > 0) return;
  if (job.state == Job::State::ended) return out_.retire(job);

  job.state = Job::State::unsubmitted;
  if (!job.rules || job.rules->verdict == Ending::success) return end(job, Ending::success);

  Rules& rules = *job.rules;
  const Ending verdict = std::exchange(rules.verdict, Ending::success);
  if (job.cancel_requested) return end(job, Ending::cancelled);
  // The owner of a batch splits it up, to learn which item is the one that kills workers.
  const bool blameless = verdict == Ending::lost && job.gang() == 0;
  if (blameless && job.items == 1 && rules.repeatable && ++rules.losses < max_losses) return make_ready(job);
  if (blameless || !may_retry(job)) return end(job, verdict);

  ++job.attempt_number;
  if (job.dealt) job.pin = no_worker;
  if (job.gang() == 0) rules.avoid = worker;
  make_ready(job);
}

Job& Scheduler::free_attempt(AttemptId id) {
  Attempt& attempt = attempts_[slot_of(id)];
  Worker& worker = workers_[attempt.worker];
  if (attempt.deadline) timers_.erase({*std::exchange(attempt.deadline, std::nullopt), id});
  if (attempt.family) dissolve(*std::exchange(attempt.family, nullptr));
  --worker.held;
  worker.load -= attempt.cost;
  if (worker.mode != Worker::Mode::lost) {
    // A worker that still waits says so again, after whatever it has just reported.
    set_mode(worker, worker.held == 0 ? Worker::Mode::idle : Worker::Mode::busy);
    refresh(worker);
  }
  free_slots_.push_back(slot_of(id));
  return *std::exchange(attempt.job, nullptr);
}

void Scheduler::waiting(AttemptId id, int depth, bool timed) {
  const Attempt* attempt = find(id);
  if (attempt == nullptr) return;
  Worker& worker = workers_[attempt->worker];
  // If it holds more than its stack, a job is on its way there, and it will report again.
  if (worker.held != depth) return;
  set_mode(worker, timed ? Worker::Mode::waiting : Worker::Mode::stuck);
  worker.waits_in = id;
  waiters_.push_back(worker);
  stalled(id);
}

void Scheduler::resumed(WorkerId worker) {
  if (workers_[worker].waits_in != no_attempt) set_mode(workers_[worker], Worker::Mode::busy);
}

void Scheduler::set_parked(WorkerId worker, bool parked) {
  using enum Worker::Mode;
  Worker& target = workers_[worker];
  if (target.waits_in == no_attempt && target.mode == (parked ? busy : stuck))
    set_mode(target, parked ? stuck : busy);
}

void Scheduler::set_mode(Worker& worker, Worker::Mode mode) {
  using enum Worker::Mode;
  if (worker.mode == mode) return;
  const auto count = [this](Worker::Mode counted, int change) {
    if (counted == idle) idle_count_ += change;
    if (counted == waiting) waiting_count_ += change;
    if (counted == stuck) stuck_count_ += change;
    if (counted == lost) alive_ -= change;
  };
  count(std::exchange(worker.mode, mode), -1);
  count(mode, +1);
  worker.waits_in = no_attempt;
  worker.Link<Waits>::unlink();
  worker.Link<Room>::unlink();
  if (mode == idle) idle_.push_back(worker);
}

/// Puts a worker whose load has changed in the lists of those that can take more.
void Scheduler::refresh(Worker& worker) {
  if (worker.mode == Worker::Mode::busy) {
    if (worker.load >= queue_budget) return worker.Link<Room>::unlink();
    if (!worker.Link<Room>::linked()) hungry_.push_back(worker);
  }
  if (!worker.pinned.empty() && !worker.Link<Pinned>::linked()) with_pinned_.push_back(worker);
}

void Scheduler::lose(WorkerId worker) {
  Worker& lost = workers_[worker];
  if (lost.mode == Worker::Mode::lost) return;
  set_mode(lost, Worker::Mode::lost);
  if (std::ranges::none_of(workers_, [&](const Worker& other) {
        return other.process == lost.process && other.mode != Worker::Mode::lost;
      })) {
    --processes_alive_;
  }
  for (const AttemptId id : attempts()) {
    if (worker_of(id) == worker) close_attempt(id, Ending::lost);
  }
  // Ending a ready job ends only blocked ones, so none of these dies before its turn.
  std::vector<Job*> stranded = unassigned();
  std::erase_if(stranded, [&](const Job* job) {
    return job->state != Job::State::ready || (job->pin != worker && std::max(job->gang(), 1) <= alive_);
  });
  for (Job* job : stranded) {
    withdraw(*job);
    make_ready(*job);
  }
}

void Scheduler::tick(Nanos now) {
  while (!timers_.empty() && timers_.begin()->first <= now) {
    Attempt& attempt = *find(timers_.begin()->second);
    timers_.erase(timers_.begin());
    attempt.deadline.reset();
    Job& job = *attempt.job;
    if (job.state == Job::State::ended) continue;
    condemn(job, Ending::timeout);
    if (!may_retry(job)) end(job, job.cancel_requested ? Ending::cancelled : job.rules->verdict);
  }
}

const Scheduler::Attempt* Scheduler::find(AttemptId id) const noexcept {
  if (slot_of(id) >= attempts_.size()) return nullptr;
  const Attempt& attempt = attempts_[slot_of(id)];
  return attempt.job != nullptr && attempt.generation == generation_of(id) ? &attempt : nullptr;
}

Scheduler::Attempt* Scheduler::find(AttemptId id) noexcept {
  return const_cast<Attempt*>(std::as_const(*this).find(id));
}

AttemptId Scheduler::open_attempt(Job& job, Worker& worker, Nanos cost) {
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<std::uint32_t>(attempts_.size()));
    attempts_.emplace_back();
  }
  const std::uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  Attempt& attempt = attempts_[slot];
  attempt.job = &job;
  if (++attempt.generation == 0) attempt.generation = 1;
  attempt.worker = worker.id;
  attempt.cost = cost;
  attempt.started = false;
  ++worker.held;
  worker.load += cost;
  set_mode(worker, Worker::Mode::busy);
  // To the back of the line, so that short jobs are spread evenly.
  worker.Link<Room>::unlink();
  refresh(worker);
  return AttemptId{attempt.generation} << 32U | slot;
}

Job* Scheduler::job_of(AttemptId id) const noexcept {
  const Attempt* attempt = find(id);
  return attempt != nullptr ? attempt->job : nullptr;
}

WorkerId Scheduler::worker_of(AttemptId id) const noexcept {
  const Attempt* attempt = find(id);
  return attempt != nullptr ? attempt->worker : no_worker;
}

bool Scheduler::has_started(AttemptId id) const noexcept {
  const Attempt* attempt = find(id);
  return attempt != nullptr && attempt->started;
}

std::vector<AttemptId> Scheduler::attempts() const {
  std::vector<AttemptId> ids;
  for (std::size_t slot = 0; slot < attempts_.size(); ++slot) {
    if (attempts_[slot].job != nullptr) ids.push_back(AttemptId{attempts_[slot].generation} << 32U | slot);
  }
  return ids;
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

std::optional<Nanos> Scheduler::next_timer() const noexcept {
  return timers_.empty() ? std::nullopt : std::optional(timers_.begin()->first);
}

}  // namespace drover::scheduler
