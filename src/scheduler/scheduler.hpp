#pragma once

#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "scheduler/job.hpp"
#include "scheduler/ready_queue.hpp"

namespace drover::scheduler {

/// An order to run a job.
struct Assignment {
  Job& job;
  WorkerId worker;
  AttemptId attempt;
  AttemptId host;                  ///< The waiting attempt on whose stack it may run, if any.
  std::span<const WorkerId> gang;  ///< All members in order; empty for an ordinary job.
};

/// What the scheduler asks of whoever drives it. These may call `submit` and no other event.
class Instructions {
 public:
  virtual ~Instructions() = default;
  virtual void send(const Assignment& assignment) = 0;
  /// Give the attempt back if it has not started, else ask it to stop and answer `started`.
  virtual void stop(WorkerId worker, AttemptId attempt) = 0;
  /// `gate` was the last that the job waited for.
  virtual void unblocked(Job& /*job*/, const Gate& /*gate*/) {}
  /// Called once for each job. `cause` is the gate that failed, for `Ending::dependency`.
  virtual void resolve(Job& job, Ending ending, const Gate* cause) = 0;
  /// The job is resolved and runs nowhere: the scheduler will not touch it again.
  virtual void retire(Job& job) = 0;
};

/// Decides who runs what, when. It has no I/O, clock or threads: events go in, instructions come out.
/// Events only record; `dispatch` hands out work. An event about an unknown attempt is dropped.
class Scheduler {
 public:
  /// A busy worker gets more short jobs until it holds about this much work.
  static constexpr Nanos queue_budget{1'000'000};
  /// A job fails once this many workers have died while they held it.
  static constexpr int max_losses = 3;

  /// Worker `i` lives in process `processes[i]`.
  Scheduler(Instructions& out, std::span<const int> processes, bool round_robin);

  /// `parent` is the attempt that submitted the job, if it is nested. A job without a `turn` gets the next.
  void submit(Job& job, std::span<Gate* const> after = {}, AttemptId parent = no_attempt);
  /// The gate of a job that has not ended.
  static Gate& gate_of(Job& job) { return job.edit_rules().gate; }
  void open(Gate& gate);
  void fail(Gate& gate);

  /// Ends the job at once unless a worker holds it. Then it ends when the worker answers.
  void cancel(Job& job);
  /// Ends a job that no worker holds as a failure.
  void abandon(Job& job);

  /// The first screened job whose gates are open, else null.
  [[nodiscard]] Job* next_screened() const noexcept { return screened_.front(); }
  /// Lets that job run.
  void pass(Job& job);
  /// Ends that job as a success, without running it.
  void skip(Job& job) { end(job, Ending::success); }

  /// The attempt is running. Its timeout counts from here.
  void started(AttemptId id, Nanos now);
  /// The attempt is taking long, so nothing should queue behind it.
  void stalled(AttemptId id);
  /// `elapsed` is the time that its `items` took.
  void finished(AttemptId id, Nanos elapsed);
  void failed(AttemptId id);
  /// The worker gave the attempt back without starting it.
  void returned(AttemptId id);
  /// The attempt waits for a nested job, at the top of a stack of `depth` attempts.
  void waiting(AttemptId id, int depth, bool timed);
  void resumed(WorkerId worker);
  /// Says whether a busy worker can do nothing until some stuck worker moves. It is then stuck too, but takes
  /// no job.
  void set_parked(WorkerId worker, bool parked);
  void lose(WorkerId worker);
  void tick(Nanos now);

  void dispatch();

  /// The job of a live attempt, else null.
  [[nodiscard]] Job* job_of(AttemptId id) const noexcept;
  [[nodiscard]] WorkerId worker_of(AttemptId id) const noexcept;
  [[nodiscard]] bool has_started(AttemptId id) const noexcept;
  [[nodiscard]] std::vector<AttemptId> attempts() const;
  /// The jobs that are blocked or ready.
  [[nodiscard]] std::vector<Job*> unassigned() const;
  [[nodiscard]] std::optional<Nanos> next_timer() const noexcept;
  [[nodiscard]] bool has_idle_worker() const noexcept { return idle_count_ > 0; }
  [[nodiscard]] bool all_idle() const noexcept { return idle_count_ == alive_; }
  /// After `dispatch`: every worker is idle or waits without a limit, so only a new event can move things.
  [[nodiscard]] bool at_rest() const noexcept {
    return idle_count_ + stuck_count_ == alive_ && timers_.empty() && stopping_count_ == 0;
  }
  [[nodiscard]] bool is_stuck(WorkerId worker) const noexcept {
    return workers_[worker].mode == Worker::Mode::stuck;
  }
  [[nodiscard]] int workers_alive() const noexcept { return alive_; }
  [[nodiscard]] int workers_busy() const noexcept { return alive_ - idle_count_; }
  /// The items of all ready jobs.
  [[nodiscard]] std::uint64_t items_ready() const noexcept { return items_ready_; }
  [[nodiscard]] bool round_robin() const noexcept { return round_robin_; }

 private:
  struct Room;
  struct Pinned;
  struct Waits;

  /// A worker's word that it waits. It holds until the worker resumes or ends an attempt.
  struct Report {
    AttemptId attempt = no_attempt;
    int depth = 0;
    bool timed = false;
  };

  struct Worker : Link<Room>, Link<Pinned>, Link<Waits> {
    enum class Mode : std::uint8_t { idle, busy, waiting, stuck, lost };

    WorkerId id = no_worker;
    int process = 0;
    Mode mode = Mode::idle;
    int held = 0;
    Nanos load{0};
    AttemptId waits_in = no_attempt;
    Report report;
    ReadyQueue pinned;
  };

  struct Attempt {
    Job* job = nullptr;
    std::uint32_t generation = 0;
    WorkerId worker = no_worker;
    Nanos cost{0};
    bool started = false;
    bool stopping = false;  ///< It has been asked to stop, and the worker has not answered.
    std::optional<Nanos> deadline;
    std::shared_ptr<Family> family;
  };

  struct Outcome {
    Job* job;
    Ending ending;
    const Gate* cause;
  };

  // scheduler.cpp: the life of a job.
  void make_ready(Job& job);
  void withdraw(Job& job);
  void end(Job& job, Ending ending, const Gate* cause = nullptr);
  void decide(Gate& gate, bool opened, std::vector<Outcome>& doomed);
  void end_dependants(std::vector<Outcome>& doomed);

  // attempts.cpp: what workers hold, and what they say about it.
  [[nodiscard]] const Attempt* find(AttemptId id) const noexcept;
  Attempt* find(AttemptId id) noexcept;
  AttemptId open_attempt(Job& job, Worker& worker, Nanos cost);
  void close_attempt(AttemptId id, Ending ending);
  void condemn(Job& job, Ending ending);
  void stop_attempts(Job& job);
  [[nodiscard]] static bool may_retry(const Job& job) noexcept;
  Job& free_attempt(AttemptId id);
  void set_mode(Worker& worker, Worker::Mode mode);
  void refresh(Worker& worker);
  void heed_report(Worker& worker);

  // dispatch.cpp: who gets which ready job.
  ReadyQueue& queue_of(const Job& job);
  [[nodiscard]] static Nanos cost_of(const Job& job) noexcept;
  [[nodiscard]] static bool fits(const Worker& worker, Nanos cost) noexcept;
  void assign(Job& job, Worker& worker, Nanos cost);
  bool start_gang(Job& job);
  bool place_retries();
  void serve_waiters();
  void serve_shared(bool top_up);
  void serve_pinned();
  void jump_queue();

  // family.cpp: nested jobs.
  std::shared_ptr<Family> family_of(AttemptId id);
  static Family* guardian(Job& job);
  static void dissolve(Family& family);
  void offer(Family& family, Job& job);
  bool serve_from(Family& family, Worker& worker);

  Instructions& out_;
  bool round_robin_;
  std::vector<Worker> workers_;
  List<Worker, Room> idle_;    ///< Longest free first.
  List<Worker, Room> hungry_;  ///< Busy with short jobs, and under the budget.
  List<Worker, Pinned> with_pinned_;
  List<Worker, Waits> waiters_;  ///< Only those for which there may be a job.
  int alive_ = 0;
  int processes_alive_ = 0;
  int idle_count_ = 0;
  int waiting_count_ = 0;
  int stuck_count_ = 0;
  int stopping_count_ = 0;
  std::size_t cursor_ = 0;

  ReadyQueue shared_;
  ReadyQueue retries_;
  List<Job> blocked_;
  List<Job> screened_;
  std::uint64_t next_turn_ = 1;
  std::uint64_t items_ready_ = 0;

  std::vector<Attempt> attempts_;
  std::vector<std::uint32_t> free_slots_;
  std::set<std::pair<Nanos, AttemptId>> timers_;
};

}  // namespace drover::scheduler
