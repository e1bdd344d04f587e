#include "cli/farm.hpp"

#include <fmt/core.h>

#include <drover/run.hpp>
#include <thread>

#include "cli/crew.hpp"
#include "cli/text.hpp"

namespace drover::cli {
namespace {

/// How often slow input is looked at while jobs run, and how often a stop while none does.
constexpr Seconds input_poll{0.02};
constexpr Seconds idle_poll{0.1};
/// Bounds the memory for jobs whose output waits for an earlier one.
constexpr std::size_t most_waiting = 50'000;
constexpr unsigned most_lost_workers = 3;
/// How often progress is shown, and how much of that time may go to counting the jobs.
constexpr Seconds observing_period{0.1};
constexpr Seconds counting_share{0.01};

std::vector<WorkerInfo> describe_slots(const Pool& pool, const Roster& roster) {
  std::vector<WorkerInfo> slots;
  for (std::size_t index = 0; index < roster.size(); ++index) {
    slots.push_back(pool.worker(roster.slot(index).worker));
    slots.back().id = static_cast<int>(index);
  }
  return slots;
}

}  // namespace

Farm::Farm(const Options& options, Pool& pool, std::vector<Slot> slots)
    : options_(options),
      pool_(pool),
      name_hosts_(launched()),
      roster_(std::move(slots)),
      agenda_(options),
      timeline_(options, describe_slots(pool, roster_)),
      console_(options.progress),
      output_(options.output,
              [this](std::size_t stream, std::string_view bytes) { console_.write(stream, bytes); }),
      sink_(pool.sink<Chunk>([this](const Chunk& chunk) {
        const Timeline::Effort effort(timeline_);
        if (!muted_) output_.add(chunk.number, chunk.stream, chunk.bytes);
      })),
      halt_(options.halt, 0) {
  if (options.halt.percent || options.watched()) census_.emplace(agenda_.jobs().census());
}

void Farm::run() {
  try {
    work();
    cancel_running();
  } catch (const Stopped&) {
    output_.flush();
    end_observing();
    throw;
  } catch (...) {
    muted_ = true;
    cancel_running();
    end_observing();
    throw;
  }
  output_.flush();
  end_observing();
  for (const std::string& warning : roster_.last_warnings()) tell(warning);
  if (input_error_) throw Error(*input_error_);
}

void Farm::cancel_running() {
  pool_.cancel_all();
  pool_.wait_all();
}

void Farm::work() {
  if (options_.halt.percent) count_jobs();
  while (!halted_ || (options_.halt.when == HaltOptions::When::soon && !running_.empty())) {
    const std::optional<Seconds> again = halted_ ? std::nullopt : start_jobs();
    if (running_.empty() && retries_.empty() && input_ended_) break;
    if (roster_.empty()) throw Error("no worker is left to run the remaining jobs");
    if (options_.watched() && Clock::now() - observed_at_ >= observing_period) observe();
    pause(options_.watched() ? std::min(again.value_or(observing_period), observing_period) : again);
  }
}

void Farm::count_jobs() {
  Census& census = census_.value();
  for (Read read{}; (read = census.advance(idle_poll)) != Read::end; pool_.wait_all()) {
    if (read == Read::waiting) await_input(census.fd(), idle_poll);
  }
  halt_ = Halt(options_.halt, census.total().value_or(0));
}

std::optional<Seconds> Farm::start_jobs() {
  const Timeline::Effort effort(timeline_);
  std::optional<Seconds> again;
  for (auto now = Clock::now(); running_.size() < roster_.size(); now = Clock::now()) {
    const bool delayed = now < next_start_;
    if (!delayed && start_retry(now)) continue;
    // A slot may be idle only because its host is a suspect, which time can change.
    again = delayed ? Seconds(next_start_ - now) : Seconds(1);
    if (!start_new(now, again)) return again;
  }
  return std::nullopt;
}

bool Farm::start_retry(Clock::time_point now) {
  for (auto retry = retries_.begin(); retry != retries_.end(); ++retry) {
    if (const auto slot = roster_.find(now, retry->place.slot)) {
      start(std::move(*retry), *slot, now);
      retries_.erase(retry);
      return true;
    }
  }
  return false;
}

bool Farm::start_new(Clock::time_point now, std::optional<Seconds>& again) {
  if (input_ended_ || retries_.size() >= roster_.size() || output_.size() >= most_waiting) return false;
  if (!next_) {
    Read read = Read::end;
    try {
      read = agenda_.next(next_.emplace());
    } catch (const Error& error) {
      input_error_ = error.what();
    }
    input_ended_ = read == Read::end;
    if (read == Read::waiting) again = agenda_.starved() ? input_poll : Seconds(0);
    if (agenda_.starved()) starved_at_ = now;
    if (read != Read::item) next_.reset();
  }
  const auto slot = next_ && now >= next_start_ ? roster_.find(now, std::nullopt) : std::nullopt;
  if (slot) start({*std::exchange(next_, std::nullopt), {0, 0, starved_at_, {}}, 0, {}}, *slot, now);
  return slot.has_value();
}

void Farm::start(Attempt attempt, std::size_t slot, Clock::time_point now) {
  const Job& job = attempt.item.job;
  const Jobs& jobs = agenda_.jobs();
  const Slot& place = roster_.slot(slot);
  const auto shown = static_cast<unsigned>(slot + 1);
  const Clock::time_point ready =
      options_.delay > Seconds(0) ? std::max(attempt.place.ready, next_start_) : attempt.place.ready;
  attempt.place = {slot, attempt.place.attempt + 1, ready, now};
  output_.begin(job.number, join(job.fields, " "), attempt.place.attempt >= options_.attempts,
                jobs.results(job, shown));
  const Launch launch{job.number,
                      shown,
                      jobs.command(job, shown),
                      jobs.workdir(job, shown),
                      options_.timeout.count(),
                      place.cores,
                      place.gpus,
                      options_.output.buffering != Buffering::job};
  attempt.future = submit_attempt(pool_, place.worker, launch, sink_);
  roster_.occupy(slot, now);
  next_start_ = now + std::chrono::duration_cast<Clock::duration>(options_.delay);
  running_.emplace(slot, std::move(attempt)).first->second.future.on_done([this, slot](Future<Ending>&) {
    finish(slot);
  });
}

void Farm::pause(std::optional<Seconds> longest) {
  if (!running_.empty()) {
    longest ? pool_.wait_one_for(*longest) : pool_.wait_one();
    return;
  }
  if (agenda_.starved()) {
    await_input(agenda_.jobs().fd(), idle_poll);
  } else {
    std::this_thread::sleep_for(std::min(longest.value_or(idle_poll), idle_poll));
  }
  // There is nothing to wait for, but this is where a stop is thrown.
  pool_.wait_all();
}

void Farm::finish(std::size_t slot) {
  const Timeline::Effort effort(timeline_);
  auto node = running_.extract(slot);
  Attempt& attempt = node.mapped();
  const std::uint64_t number = attempt.item.job.number;
  const bool ran = attempt.future.ok();
  if (muted_ ||
      (ran ? attempt.future.get().interrupted : attempt.future.error().kind() == Failure::cancelled)) {
    return timeline_.add_unfinished(attempt.place, record_of(attempt, {}), "cancelled", "a stop of the run");
  }
  if (!ran) {
    const TaskError& error = attempt.future.error();
    if (error.kind() != Failure::worker_lost || ++attempt.lost == most_lost_workers) {
      throw Error(fmt::format("job {} could not be run: {}", number, error.what()));
    }
    timeline_.add_unfinished(attempt.place, record_of(attempt, {}), "worker_lost", "the loss of its rank");
    roster_.lose(slot);
    --attempt.place.attempt;
    return retry(std::move(attempt));
  }
  const Ending& ending = attempt.future.get();
  Record record = record_of(attempt, ending);
  timeline_.add(attempt.place, record);
  output_.add(number, 0, ending.out);
  output_.add(number, 1, ending.err);
  warn(roster_.release(slot, number, record.ok(), Seconds(ending.runtime), Clock::now()));
  if (record.ok() || attempt.place.attempt >= options_.attempts) {
    conclude(number, std::move(record));
  } else {
    retry(std::move(attempt));
  }
}

void Farm::retry(Attempt attempt) {
  attempt.place.ready = Clock::now();
  retries_.push_back(std::move(attempt));
}

Record Farm::record_of(const Attempt& attempt, const Ending& ending) const {
  const Job& job = attempt.item.job;
  const std::size_t slot = attempt.place.slot;
  return {attempt.item.logged_as,
          name_hosts_ ? roster_.slot(slot).host : ":",
          ending.start,
          ending.runtime,
          ending.received,
          ending.status,
          ending.signal,
          agenda_.jobs().command(job, static_cast<unsigned>(slot + 1)),
          job.mark};
}

void Farm::conclude(std::uint64_t job, Record record) {
  ++(record.ok() ? progress_.done : progress_.failed);
  if (halt_.count(record)) halted_ = true;
  // Logged only once its output is out, so that a run that is killed and resumed loses none.
  output_.end(job, [this, record = std::move(record)] { agenda_.record(record); });
}

void Farm::warn(const std::string& warning) {
  if (!warning.empty()) console_.say(warning);
}

void Farm::observe() {
  observed_at_ = Clock::now();
  try {
    if (census_) census_->advance(counting_share);
  } catch (const Error&) {
    // The bad row is reported when its turn comes.
    census_.reset();
  }
  progress_.running = running_.size();
  progress_.total = agenda_.expected(census_ ? census_->total() : std::nullopt);
  console_.show(progress_);
  const std::uint64_t begun = progress_.done + progress_.failed + progress_.running;
  const std::uint64_t waiting = std::max(progress_.total.value_or(begun + 1), begun) - begun;
  warn(timeline_.flush(agenda_.starved() || observed_at_ < next_start_ ? 0 : waiting));
}

void Farm::end_observing() {
  if (!options_.watched()) return;
  // After a stop, no callback runs for these.
  for (const auto& [slot, attempt] : std::exchange(running_, {})) {
    timeline_.add_unfinished(attempt.place, record_of(attempt, {}), "cancelled", "a stop of the run");
  }
  observe();
  console_.finish(progress_);
  warn(timeline_.close());
}

int Farm::status() const { return halt_.status().value_or(status_for_failures(summary().failed())); }

}  // namespace drover::cli
