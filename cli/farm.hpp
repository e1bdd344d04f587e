#pragma once

#include <drover/pool.hpp>
#include <drover/sink.hpp>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "cli/agenda.hpp"
#include "cli/attempt.hpp"
#include "cli/console.hpp"
#include "cli/halt.hpp"
#include "cli/output.hpp"
#include "cli/roster.hpp"
#include "cli/timeline.hpp"

namespace drover::cli {

/// The driver of `drover run`. It gives a job to a worker only when that is free, so no job starts after
/// a halt, and none waits behind a long one.
class Farm {
 public:
  Farm(const Options& options, Pool& pool, std::vector<Slot> slots);

  /// Runs jobs until there are no more, or --halt says so. After bad input, it throws only once the
  /// running jobs have finished. Unless it throws `Stopped`, it leaves no task behind.
  void run();

  [[nodiscard]] const Summary& summary() const { return agenda_.summary(); }
  /// Whether --halt ended the run.
  [[nodiscard]] bool halted() const { return halted_; }
  [[nodiscard]] int status() const;

 private:
  struct Attempt {
    Agenda::Item item;
    /// Of the latest attempt, whose number is the count so far.
    Timeline::Place place;
    /// Attempts that were lost with their worker.
    unsigned lost = 0;
    Future<Ending> future;
  };

  void work();
  void cancel_running();
  void count_jobs();
  /// Returns how soon to try again even if no job ends, if at all.
  std::optional<Seconds> start_jobs();
  bool start_retry(Clock::time_point now);
  bool start_new(Clock::time_point now, std::optional<Seconds>& again);
  void start(Attempt attempt, std::size_t slot, Clock::time_point now);
  void pause(std::optional<Seconds> longest);
  void finish(std::size_t slot);
  void retry(Attempt attempt);
  [[nodiscard]] Record record_of(const Attempt& attempt, const Ending& ending) const;
  void conclude(std::uint64_t job, Record record);
  void warn(const std::string& warning);
  /// Brings the progress display and the trace up to date.
  void observe();
  void end_observing();

  const Options& options_;
  Pool& pool_;
  bool name_hosts_;
  Roster roster_;
  Agenda agenda_;
  std::optional<Census> census_;
  Timeline timeline_;
  Console console_;
  Output output_;
  Sink<Chunk> sink_;
  Halt halt_;

  /// By slot.
  std::map<std::size_t, Attempt> running_;
  std::list<Attempt> retries_;
  /// Read from the input, and waiting for a slot.
  std::optional<Agenda::Item> next_;
  Clock::time_point next_start_;
  /// When the input last had no job to give.
  Clock::time_point starved_at_;
  Clock::time_point observed_at_;
  Progress progress_;
  bool input_ended_ = false;
  std::optional<std::string> input_error_;
  bool halted_ = false;
  /// After an error, nothing more is printed or logged.
  bool muted_ = false;
};

}  // namespace drover::cli
