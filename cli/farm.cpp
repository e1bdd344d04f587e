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

}  // namespace

Farm::Farm(const Options& options, Pool& pool, std::vector<Slot> slots)
    : options_(options),
      pool_(pool),
      name_hosts_(launched()),
      roster_(std::move(slots)),
      agenda_(options),
      output_(options.output, write_stream),
      sink_(pool.sink<Chunk>([this](const Chunk& chunk) {
        if (!muted_) output_.add(chunk.number, chunk.stream, chunk.bytes);
      })),
      halt_(options.halt, 0) {}

void Farm::run() {
  try {
    work();
    cancel_running();
  } catch (const Stopped&) {
    output_.flush();
    throw;
  } catch (...) {
    muted_ = true;
    cancel_running();
    throw;
  }
  output_.flush();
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
    pause(again);
  }
}

void Farm::count_jobs() {
  std::uint64_t total = 0;
  for (Read read{}; (read = agenda_.jobs().count(total)) != Read::end; pool_.wait_all()) {
    if (read == Read::waiting) agenda_.jobs().await(idle_poll);
  }
  halt_ = Halt(options_.halt, total);
}

std::optional<Seconds> Farm::start_jobs() {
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
    if (const auto slot = roster_.find(now, retry->slot)) {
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
    if (read != Read::item) next_.reset();
  }
  const auto slot = next_ && now >= next_start_ ? roster_.find(now, std::nullopt) : std::nullopt;
  if (slot) start({*std::exchange(next_, std::nullopt), 0, 0, 0, {}}, *slot, now);
  return slot.has_value();
}

void Farm::start(Attempt attempt, std::size_t slot, Clock::time_point now) {
  const Job& job = attempt.item.job;
  const Jobs& jobs = agenda_.jobs();
  const Slot& place = roster_.slot(slot);
  const auto shown = static_cast<unsigned>(slot + 1);
  output_.begin(job.number, join(job.fields, " "), ++attempt.made >= options_.attempts,
                jobs.results(job, shown));
  const Launch launch{job.number,
                      shown,
                      jobs.command(job, shown),
                      jobs.workdir(job, shown),
                      options_.timeout.count(),
                      place.cores,
                      place.gpus,
                      options_.output.buffering != Buffering::job};
  attempt.slot = slot;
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
    agenda_.jobs().await(idle_poll);
  } else {
    std::this_thread::sleep_for(std::min(longest.value_or(idle_poll), idle_poll));
  }
  // There is nothing to wait for, but this is where a stop is thrown.
  pool_.wait_all();
}

void Farm::finish(std::size_t slot) {
  auto node = running_.extract(slot);
  Attempt& attempt = node.mapped();
  if (!attempt.future.ok()) {
    const TaskError& error = attempt.future.error();
    if (muted_ || error.kind() == Failure::cancelled) return;
    if (error.kind() != Failure::worker_lost || ++attempt.lost == most_lost_workers) {
      throw Error(fmt::format("job {} could not be run: {}", attempt.item.job.number, error.what()));
    }
    roster_.lose(slot);
    --attempt.made;
    retries_.push_back(std::move(attempt));
    return;
  }
  const Ending& ending = attempt.future.get();
  if (muted_ || ending.interrupted) return;
  const std::uint64_t number = attempt.item.job.number;
  output_.add(number, 0, ending.out);
  output_.add(number, 1, ending.err);
  const bool ok = ending.status == 0 && ending.signal == 0;
  const std::string warning = roster_.release(slot, number, ok, Seconds(ending.runtime), Clock::now());
  if (!warning.empty()) tell(warning);
  if (ok || attempt.made >= options_.attempts) {
    conclude(attempt, ending);
  } else {
    retries_.push_back(std::move(attempt));
  }
}

void Farm::conclude(const Attempt& attempt, const Ending& ending) {
  const Job& job = attempt.item.job;
  Record record{attempt.item.logged_as,
                name_hosts_ ? roster_.slot(attempt.slot).host : ":",
                ending.start,
                ending.runtime,
                ending.received,
                ending.status,
                ending.signal,
                agenda_.jobs().command(job, static_cast<unsigned>(attempt.slot + 1)),
                job.mark};
  if (halt_.count(record)) halted_ = true;
  // Logged only once its output is out, so that a run that is killed and resumed loses none.
  output_.end(job.number, [this, record = std::move(record)] { agenda_.record(record); });
}

int Farm::status() const { return halt_.status().value_or(status_for_failures(summary().failed())); }

}  // namespace drover::cli
