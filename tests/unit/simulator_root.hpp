#pragma once

// Drives the real scheduler as runtime/root.cpp does, and plays the driver and the faults.

#include "unit/simulator_rules.hpp"

namespace simulator {

/// How often each thing happened, to show that the seeds reach it.
using Tally = std::map<std::string, int>;

class Simulation final : Instructions {
 public:
  Simulation(std::uint64_t seed, int workers, int tasks, Tally& tally)
      : world_(seed, workers, tasks),
        scheduler_(*this, processes(), world_.scenario.round_robin),
        books_{.lost = std::vector<bool>(workers),
               .held = std::vector<int>(workers),
               .have_waited = {},
               .alive = workers},
        notices_(workers),
        tally_(tally) {
    for (WorkerId id = 0; id < workers; ++id) workers_.emplace_back(world_, id);
  }

  /// Throws at the first broken rule.
  void run() {
    plan();
    do {
      while (!world_.events.empty()) {
        const auto next = world_.events.extract(world_.events.begin());
        world_.now = next.key();
        require(++steps_ < 2000 * (world_.tasks.size() + 100), "the farm is busy for ever");
        handle(next.mapped());
      }
    } while (break_deadlock());
    require(scheduler_.all_idle() && scheduler_.attempts().empty() && scheduler_.unassigned().empty() &&
                !scheduler_.next_timer(),
            "the scheduler holds something after the last job");
    for (const auto& [key, gathering] : world_.gatherings) {
      require(gathering.arrived == gathering.members.size() ||
                  std::ranges::any_of(gathering.members, [&](WorkerId id) { return workers_[id].dead; }),
              "a gang started on only some of its members");
    }
    tally_["stacked"] += world_.stacked;
    tally_["gang"] += static_cast<int>(world_.gatherings.size());
  }

 private:
  using Type = Record::Type;
  using Cause = Event::Type;

  [[nodiscard]] std::vector<int> processes() const {
    std::vector<int> result(world_.scenario.workers);
    for (int i = 0; i < std::ssize(result); ++i) result[i] = i / world_.scenario.per_process;
    return result;
  }

  static int id_of(const Job& job) { return static_cast<const TrackedJob&>(job).task; }
  [[nodiscard]] Nanos now() const { return std::chrono::microseconds(world_.now); }

  /// All that comes from outside does so within a limited time. After that, the work must end.
  void plan() {
    Dice& dice = world_.dice;
    const Scenario& scenario = world_.scenario;
    const int span = dice.spread(100'000);
    for (int left = scenario.tasks, burst = 0; left > 0; left -= burst) {
      burst = std::min(left, dice.spread(scenario.tasks));
      world_.after(dice.below(span), Cause::submit, burst);
    }
    for (int i = 0; i < scenario.tasks * scenario.cancels / 100; ++i)
      world_.after(dice.below(2 * span), Cause::cancel);
    for (int i = 0; i < World::signal_count; ++i) world_.after(dice.below(3 * span), Cause::signal, i);
    for (int i = 0; i < scenario.deaths; ++i) {
      world_.after(dice.below(2 * span), Cause::death, dice.below(scenario.workers) / scenario.per_process);
    }
  }

  void handle(const Event& event) {
    if (event.type >= Cause::submit) resting_ = false;
    switch (event.type) {
      case Cause::to_worker:
      case Cause::wake:
      case Cause::tick:
        return drive(workers_[event.subject], event.type);
      case Cause::to_root:
        for (const Record& record : take(workers_[event.subject].up)) read(record, event.subject);
        break;
      case Cause::echo:
        read_late(echoes_[event.subject]);
        break;
      case Cause::timer:
        scheduler_.tick(now());
        break;
      case Cause::submit:
        for (int i = 0; i < event.subject; ++i) {
          from_driver_.push_back(world_.invent(from_driver_, 0));
          submit(from_driver_.back());
        }
        break;
      case Cause::cancel:
        if (!world_.tasks.empty()) cancel(world_.dice.below(world_.tasks.size()));
        break;
      case Cause::signal:
        (scheduler_.*
         (world_.dice.percent(80) ? &Scheduler::open : &Scheduler::fail))(world_.signals[event.subject]);
        break;
      case Cause::death:
        for (const WorkerId id : workers_of(event.subject)) workers_[id].die();
        return world_.after(world_.dice.spread(20'000), Cause::loss, event.subject);
      case Cause::loss:
        for (const WorkerId id : workers_of(event.subject)) lose(id);
        break;
    }
    hand_out();
  }

  [[nodiscard]] std::vector<WorkerId> workers_of(int process) const {
    std::vector<WorkerId> ids;
    const int size = world_.scenario.per_process;
    for (int id = process * size; id < std::min((process + 1) * size, world_.scenario.workers); ++id)
      ids.push_back(id);
    return ids;
  }

  static Message take(Channel& channel) {
    Message message = std::move(channel.in_flight.front());
    channel.in_flight.pop();
    return message;
  }

  static void drive(Worker& worker, Cause cause) {
    if (worker.dead) return;
    if (cause == Cause::to_worker) return worker.receive(take(worker.down));
    cause == Cause::wake ? worker.wake() : worker.tick();
  }

  void hand_out() {
    scheduler_.dispatch();
    for (const WorkerId id : unsent_) world_.flush(workers_[id].down, Cause::to_worker, id);
    unsent_.clear();
    check_no_waste(world_, books_);
    resting_ = resting_ || scheduler_.at_rest();
    if (const auto timer = scheduler_.next_timer(); timer && timer != timer_) {
      world_.after(std::max<Time>(*timer / std::chrono::microseconds(1) - world_.now, 0), Cause::timer);
    }
    timer_ = scheduler_.next_timer();
  }

  void submit(int id) {
    Task& task = world_.tasks[id];
    task.place = ++submitted_;
    task.job = std::make_unique<TrackedJob>();
    TrackedJob& job = *task.job;
    job.task = id;
    job.kind = &kinds_[task.kind];
    job.priority = task.priority;
    job.pin = task.pin;
    job.items = task.items;
    if (task.gang > 0) job.edit_rules().gang = task.gang;
    if (task.retries > 0) job.edit_rules().retries = task.retries;
    if (task.timeout > 0) job.edit_rules().timeout = std::chrono::microseconds(task.timeout);
    Gate failed;
    failed.state = Gate::State::failed;
    std::vector<Gate*> gates;
    for (const int other : task.after) {
      const Task& input = world_.tasks[other];
      if (input.ending != Ending::success)
        gates.push_back(input.ending ? &failed : &Scheduler::gate_of(*input.job));
    }
    if (task.signal >= 0) gates.push_back(&world_.signals[task.signal]);
    scheduler_.submit(job, gates, task.parent_attempt);
  }

  /// Items that come back from a batch become a job of their own.
  void submit_items(const Task& batch, int items) {
    Task& task = world_.tasks.emplace_back();
    task.kind = batch.kind;
    task.pin = batch.pin;
    task.items = items;
    submit(static_cast<int>(world_.tasks.size()) - 1);
  }

  void cancel(int id) {
    Task& task = world_.tasks[id];
    if (!task.job) return;
    task.cancelled = true;
    scheduler_.cancel(*task.job);
  }

  void lose(WorkerId worker) {
    if (!books_.lost[worker]) {
      books_.lost[worker] = true;
      --books_.alive;
      ++books_.losses;
    }
    for (const AttemptId id : scheduler_.attempts()) {
      if (scheduler_.worker_of(id) == worker) release(id);
    }
    scheduler_.lose(worker);
  }

  Task& task_of(AttemptId attempt) {
    const Job* job = scheduler_.job_of(attempt);
    require(job != nullptr, "the scheduler forgot an attempt that a worker holds");
    return world_.tasks[id_of(*job)];
  }

  Task& release(AttemptId attempt) {
    Task& task = task_of(attempt);
    --task.held;
    --books_.held[scheduler_.worker_of(attempt)];
    books_.have_waited.erase(attempt);
    return task;
  }

  void read(const Record& record, WorkerId worker) {
    const AttemptId id = record.attempt;
    const int number = static_cast<int>(record.number);
    if (books_.lost[worker]) return read_late(record);
    switch (record.type) {
      case Type::submit:
        submit(number);
        if (task_of(id).cancelled) cancel(number);
        return;
      case Type::cancel:
        return cancel(number);
      case Type::resumed:
        return scheduler_.resumed(worker);
      case Type::unrepeatable:
        task_of(id).unrepeatable = true;
        task_of(id).job->edit_rules().repeatable = false;
        return;
      case Type::trim:
        task_of(id).job->items = task_of(id).items -= number;
        return submit_items(task_of(id), number);
      case Type::waiting:
        if (record.notices != notices_[worker]) return;
        books_.have_waited.insert(id);
        return pass_on(record);
      case Type::done:
        ++release(id).successes;
        break;
      case Type::failed:
        release(id).threw = true;
        break;
      case Type::returned:
        release(id);
        ++tally_["returned"];
        break;
      default:
        return pass_on(record);
    }
    pass_on(record);
    if (world_.dice.percent(world_.scenario.echoes)) {
      constexpr std::array types{Type::done,    Type::failed,  Type::returned,
                                 Type::started, Type::stalled, Type::waiting};
      echoes_.push_back({types[world_.dice.below(types.size())], id, 1});
      world_.after(world_.dice.spread(10'000), Cause::echo, static_cast<int>(echoes_.size()) - 1);
    }
  }

  void read_late(const Record& record) {
    require(scheduler_.job_of(record.attempt) == nullptr, "the id of an attempt outlived it");
    ++tally_["late"];
    pass_on(record);
  }

  void pass_on(const Record& record) {
    const AttemptId id = record.attempt;
    if (record.type == Type::done) scheduler_.finished(id, std::chrono::microseconds(record.number));
    if (record.type == Type::failed) scheduler_.failed(id);
    if (record.type == Type::returned) scheduler_.returned(id);
    if (record.type == Type::started) scheduler_.started(id, now());
    if (record.type == Type::stalled) scheduler_.stalled(id);
    if (record.type == Type::waiting) scheduler_.waiting(id, static_cast<int>(record.number), record.timed);
  }

  /// When no event is left: fails the jobs that truly cannot run, and returns whether there were any.
  bool break_deadlock() {
    std::vector<int> stuck;
    int unfinished = no_task;
    for (int id = 0; id < std::ssize(world_.tasks); ++id) {
      const Task& task = world_.tasks[id];
      if (task.job) unfinished = id;
      if (!is_ready(task)) continue;
      require(!could_run(world_, workers_, id), "the farm hangs with a job that could run", id);
      if (task.depth > 0) stuck.push_back(id);
    }
    if (unfinished == no_task) return false;
    require(world_.scenario.nested_demands && !stuck.empty(), "the farm hangs", unfinished);
    require(scheduler_.at_rest(), "a deadlock went unnoticed");
    ++tally_["deadlock"];
    resting_ = false;
    for (const int id : stuck) {
      world_.tasks[id].abandoned = true;
      scheduler_.abandon(*world_.tasks[id].job);
    }
    hand_out();
    return true;
  }

  void tell(WorkerId worker, const Record& record) {
    Message& outbox = workers_[worker].down.outbox;
    if (outbox.empty()) unsent_.push_back(worker);
    outbox.push_back(record);
  }

  void send(const Assignment& assignment) override {
    const Job& job = assignment.job;
    const int id = id_of(job);
    require(!resting_, "a job was sent after the farm was said to be at rest", id);
    check_assignment(world_, books_, id, assignment);
    Task& task = world_.tasks[id];
    if (task.held++ == 0) task.successes = 0;
    if (job.attempt_number > task.last_attempt_number) ++tally_["retry"];
    task.last_attempt_number = job.attempt_number;
    task.last_worker = assignment.worker;
    if (++books_.held[assignment.worker] > 1 && assignment.host == no_attempt) ++tally_["queued"];
    if (task.gang > 0) world_.gatherings[job.attempt].members.push_back(assignment.worker);
    const Order order{assignment.attempt, assignment.host, job.attempt, id, task.items, job.pin == no_worker};
    tell(assignment.worker, {.type = Type::order, .order = order});
  }

  void stop(WorkerId worker, AttemptId attempt) override { tell(worker, {Type::stop, attempt}); }

  void resolve(Job& job, Ending ending, const Gate* cause) override {
    constexpr std::array names{"success", "failure", "timeout", "cancelled", "dependency", "lost"};
    require(!resting_, "a job ended after the farm was said to be at rest", id_of(job));
    check_ending(world_, books_, id_of(job), ending, cause);
    Task& task = world_.tasks[id_of(job)];
    task.ending = ending;
    ++tally_[names.at(static_cast<std::size_t>(ending))];
    for (int i = 0; ending == Ending::lost && task.items > 1 && i < task.items; ++i) submit_items(task, 1);
    if (task.submitter == no_worker) return;
    tell(task.submitter, {Type::notice, no_attempt, id_of(job)});
    ++notices_[task.submitter];
    scheduler_.resumed(task.submitter);
  }

  void retire(Job& job) override {
    const int id = id_of(job);
    require(id >= 0 && id < std::ssize(world_.tasks) && world_.tasks[id].job.get() == &job,
            "a job was retired twice");
    Task& task = world_.tasks[id];
    require(task.ending && task.held == 0 && task.running == 0, "a job was retired too early", id);
    task.job.reset();
  }

  World world_;
  Scheduler scheduler_;
  Books books_;
  std::deque<Worker> workers_;
  std::array<Kind, 3> kinds_;
  std::vector<int> notices_;
  std::vector<WorkerId> unsent_;
  std::vector<int> from_driver_;
  std::vector<Record> echoes_;
  std::optional<Nanos> timer_;
  int submitted_ = 0;
  std::size_t steps_ = 0;
  bool resting_ = false;  ///< The scheduler has said so, and nothing has come from outside since.
  Tally& tally_;
};

}  // namespace simulator
