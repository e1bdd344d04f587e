#pragma once

// What the scheduler promises, checked against the simulator's own books.

#include <set>

#include "unit/simulator_worker.hpp"

namespace simulator {

/// What the root has been told about the workers.
struct Books {
  std::vector<bool> lost;
  std::vector<int> held;
  std::set<AttemptId> have_waited;  ///< While there is one, jobs may go out of turn to avoid a deadlock.
  int alive = 0;
  int losses = 0;
};

inline bool is_ready(const Task& task) { return task.job && task.job->state == Job::State::ready; }

inline bool goes_before(const Task& a, const Task& b) {
  return a.priority != b.priority ? a.priority > b.priority : a.place < b.place;
}

/// Ready, and free to go to any worker.
inline bool is_in_line(const Task& task) {
  return is_ready(task) && task.job->pin == no_worker && (task.gang > 0 || task.job->attempt_number == 1);
}

/// The rules that look at every task are left out of large runs.
inline bool is_small(const World& world) { return world.tasks.size() < 120; }

inline void check_assignment(const World& world, const Books& books, int id, const Assignment& assignment) {
  const Task& task = world.tasks[id];
  const int number = assignment.job.attempt_number;
  require(!task.ending && !task.cancelled, "a job was sent after its end or its cancel", id);
  require(!books.lost[assignment.worker], "a job was sent to a lost worker", id);
  require(task.pin == no_worker || task.pin == assignment.worker, "a pinned job moved", id);
  require(task.held < std::max(task.gang, 1), "a job was sent while a worker still held it", id);
  require(number <= task.retries + 1, "a job had too many attempts", id);
  require(!task.unrepeatable, "a job that must not be repeated was sent again", id);
  require(std::ssize(std::set(assignment.gang.begin(), assignment.gang.end())) == task.gang,
          "a gang has the wrong number of members", id);
  for (const int other : task.after) {
    require(world.tasks[other].ending == Ending::success, "a job was sent before its dependency", id);
  }
  require(task.signal < 0 || world.signals[task.signal].state == Gate::State::open,
          "a job was sent before its gate opened", id);

  if (!books.have_waited.empty()) return;
  if (number > task.last_attempt_number && task.gang == 0 && task.pin == no_worker && books.alive > 1) {
    require(assignment.worker != task.last_worker, "a retry went to the worker on which it had failed", id);
  }
  if (!is_small(world) || (number > 1 && task.gang == 0)) return;
  for (const Task& other : world.tasks) {
    if (!is_in_line(other) || !goes_before(other, task)) continue;
    require(false, other.gang > 0 ? "a job overtook a gang" : "a job went out of turn", id);
  }
}

inline void check_ending(const World& world, const Books& books, int id, Ending ending, const Gate* cause) {
  const Task& task = world.tasks[id];
  const bool spent = task.job->attempt_number > task.retries || task.unrepeatable;
  require(!task.ending, "a job was resolved twice", id);
  switch (ending) {
    case Ending::success:
      return require(task.successes == std::max(task.gang, 1), "a job succeeded without its results", id);
    case Ending::failure:
      return require(task.abandoned || (task.threw && spent), "a job failed too early", id);
    case Ending::timeout:
      return require(task.timeout > 0 && spent, "a job timed out too early", id);
    case Ending::cancelled:
      return require(task.cancelled, "a job was cancelled unasked", id);
    case Ending::lost:
      return require(books.losses > 0 &&
                         (task.pin != no_worker || task.gang > 0 || task.items > 1 || task.unrepeatable ||
                          books.alive == 0 || books.losses >= Scheduler::max_losses),
                     "a job was lost though it could run elsewhere", id);
    case Ending::dependency:
      const auto failed = [&](int other) {
        return world.tasks[other].ending.value_or(Ending::success) != Ending::success;
      };
      const bool shut = task.signal >= 0 && world.signals[task.signal].state == Gate::State::failed;
      return require(cause->state == Gate::State::failed && (shut || std::ranges::any_of(task.after, failed)),
                     "a job failed for a dependency that did not", id);
  }
}

/// After a dispatch, a worker is idle only for the sake of a gang.
inline void check_no_waste(const World& world, const Books& books) {
  if (!is_small(world)) return;
  int wanting = no_task;
  const auto is_idle = [&](std::size_t worker) { return books.held[worker] == 0 && !books.lost[worker]; };
  bool any_idle = false;
  for (std::size_t worker = 0; worker < books.held.size() && !any_idle; ++worker) any_idle = is_idle(worker);
  if (!any_idle) return;
  int id = 0;
  for (const Task& task : world.tasks) {
    if (is_ready(task)) {
      if (task.gang > 0) return;
      if (task.job->pin != no_worker ? is_idle(task.job->pin) : is_in_line(task)) wanting = id;
    }
    ++id;
  }
  require(wanting == no_task, "a job was left ready beside an idle worker", wanting);
}

/// When nothing moves any more: whether the workers, as they really are, could run this ready job.
inline bool could_run(const World& world, const std::deque<Worker>& workers, int id) {
  const Task& task = world.tasks[id];
  std::set<int> processes;
  std::set<int> free_processes;
  int free_workers = 0;
  for (int i = 0; i < std::ssize(workers); ++i) {
    if (workers[i].dead) continue;
    processes.insert(i / world.scenario.per_process);
    if (task.job->pin != no_worker && task.job->pin != i) continue;
    if (!workers[i].idle() && !world.descends(id, workers[i].top())) continue;
    free_processes.insert(i / world.scenario.per_process);
    ++free_workers;
  }
  const int size = std::max(task.gang, 1);
  return (size <= std::ssize(processes) ? std::ssize(free_processes) : free_workers) >= size;
}

}  // namespace simulator
