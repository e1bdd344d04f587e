// What workers hold, and what they say about it.

#include <algorithm>
#include <cassert>

#include "scheduler/scheduler.hpp"

namespace drover::scheduler {
namespace {

std::uint32_t slot_of(AttemptId id) { return static_cast<std::uint32_t>(id); }
std::uint32_t generation_of(AttemptId id) { return static_cast<std::uint32_t>(id >> 32U); }

}  // namespace

void Scheduler::stop_attempts(Job& job) {
  const std::span<const AttemptId> ids =
      job.gang() > 0 ? std::span<const AttemptId>(job.rules->members) : std::span(&job.attempt, 1);
  for (const AttemptId id : ids) {
    Attempt* attempt = find(id);
    if (attempt == nullptr) continue;
    if (!std::exchange(attempt->stopping, true)) ++stopping_count_;
    out_.stop(attempt->worker, id);
  }
}

void Scheduler::started(AttemptId id, Nanos now) {
  Attempt* attempt = find(id);
  if (attempt == nullptr) return;
  if (std::exchange(attempt->stopping, false)) --stopping_count_;
  if (std::exchange(attempt->started, true)) return;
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
  Worker& worker = workers_[worker_of(id)];
  Job& job = free_attempt(id);
  heed_report(worker);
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
  // A worker that still waits says so again, after the end of an attempt.
  workers_[worker].report.attempt = no_attempt;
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
  if (std::exchange(attempt.stopping, false)) --stopping_count_;
  --worker.held;
  worker.load -= attempt.cost;
  if (worker.mode != Worker::Mode::lost) {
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
  stalled(id);
  worker.report = {id, depth, timed};
  heed_report(worker);
}

/// A worker that holds more than its stack has a job on its way there. It counts as waiting once that has
/// come back: the waiting thread may never see the job, so it cannot be relied on to report again.
void Scheduler::heed_report(Worker& worker) {
  const Report& report = worker.report;
  if (report.attempt == no_attempt || worker.held != report.depth) return;
  set_mode(worker, report.timed ? Worker::Mode::waiting : Worker::Mode::stuck);
  worker.waits_in = report.attempt;
  waiters_.push_back(worker);
}

void Scheduler::resumed(WorkerId worker) {
  workers_[worker].report.attempt = no_attempt;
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

std::optional<Nanos> Scheduler::next_timer() const noexcept {
  return timers_.empty() ? std::nullopt : std::optional(timers_.begin()->first);
}

}  // namespace drover::scheduler
