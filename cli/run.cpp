#include "cli/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <drover/run.hpp>
#include <filesystem>
#include <functional>
#include <limits>

#include "cli/cores.hpp"
#include "cli/crew.hpp"
#include "cli/farm.hpp"
#include "cli/quoting.hpp"
#include "cli/text.hpp"

namespace drover::cli {
namespace {

void dry_run(const Options& options) {
  Agenda agenda(options);
  const auto slots = options.jobs.value_or(static_cast<unsigned>(allowed_cores().size()));
  std::string text;
  const auto flush = [&] { print(std::exchange(text, {})); };
  std::uint64_t count = 0;
  try {
    Agenda::Item item;
    for (Read read{}; (read = agenda.next(item)) != Read::end;) {
      if (read == Read::item) {
        if (options.output.tag) text += join(item.job.fields, " ") + '\t';
        text += agenda.jobs().command(item.job, static_cast<unsigned>(count++ % slots) + 1) + '\n';
      }
      if (read == Read::waiting || text.size() > 16 << 10) flush();
      if (agenda.starved()) await_input(agenda.jobs().fd(), Seconds(60));
    }
  } catch (const Error&) {
    flush();
    throw;
  }
  flush();
}

/// The pool's tasks only carry the jobs, so settings that are about the user's work are kept from it.
Config config_for(const Options& options) {
  for (const char* name : {"DROVER_JOURNAL", "DROVER_TRACE"}) ::unsetenv(name);
  Config config{.max_pending = std::numeric_limits<std::size_t>::max(),
                .isolate = false,
                .deadline = options.deadline,
                .progress = false};
  if (options.jobs) {
    config.threads = static_cast<int>(*options.jobs);
  } else if (options.needs.gpus > 0 && !launched()) {
    config.threads = std::max(1, static_cast<int>(visible_gpus().size() / options.needs.gpus));
  }
  return config;
}

std::vector<Slot> find_slots(Pool& pool, Needs needs) {
  const std::vector<Offer> offers = muster(pool);
  std::vector<Slot> slots = plan_slots(offers, needs);
  if (slots.size() < offers.size() && needs.cores == 0 && needs.gpus == 0) {
    tell(fmt::format("warning: running {} at once, not {}, because `ulimit -n` allows too few open files",
                     counted(slots.size(), "job"), offers.size()));
  }
  return slots;
}

/// Says how to go on: with the jobs that have not run, and if `failed`, with those that failed.
void advise(const Options& options, std::span<const std::string> words, bool failed) {
  if (options.joblog.empty() || options.joblog == "-") {
    return tell(failed ? "with --joblog FILE, a later run with --resume-failed repeats only the failed jobs"
                       : "with --joblog FILE, a later run with --resume goes on from where this one stopped");
  }
  const std::string flag = failed ? "--resume-failed" : "--resume";
  const bool given = options.resume >= (failed ? Resume::failed : Resume::unfinished);
  std::string line = given ? "drover run" : "drover run " + flag;
  for (const std::string& word : words)
    line +=
        ' ' + (word.find_first_not_of(":+") == std::string::npos && !word.empty() ? word : shell_word(word));
  const std::string_view aim = failed ? "run the failed jobs again" : "go on";
  const bool piped =
      std::ranges::count(options.input.sources, std::optional<std::string>("-"), &SourceOptions::file) > 0;
  if (launched() || piped || abridged(line) != line) {
    tell(fmt::format("to {}, repeat the command {}", aim, given ? "as it is" : "with " + flag));
  } else {
    tell(fmt::format("to {}:\n  {}", aim, line));
  }
}

void tell_failures(const Summary& summary) {
  if (summary.failed() == 0) return;
  tell(fmt::format("{} of {} failed{}", summary.failed(), counted(summary.finished(), "job"),
                   summary.describe_failures()));
}

bool is_same_file(const std::filesystem::path& first, const std::filesystem::path& second) {
  std::error_code error;
  if (exists(first, error)) return is_regular_file(first, error) && equivalent(first, second, error);
  return weakly_canonical(absolute(first), error) == weakly_canonical(absolute(second), error) && !error;
}

/// Opening the joblog or the trace empties it.
void refuse_overwriting(const Options& options) {
  std::vector<std::string> others;
  for (const SourceOptions& source : options.input.sources) {
    if (source.file) others.push_back(source.file == "-" ? "/dev/stdin" : *source.file);
  }
  for (const auto& [flag, path] :
       {std::pair("--joblog", joblog_path(options.joblog)), std::pair("--trace", options.trace)}) {
    if (path.empty() || path == "-") continue;
    if (std::ranges::any_of(others, std::bind_front(is_same_file, path))) {
      throw Error(fmt::format("{} would replace {}, which the run also uses; name another file", flag, path));
    }
    others.push_back(path);
  }
}

int drive(Pool& pool, const Options& options, std::span<const std::string> words) {
  refuse_overwriting(options);
  std::vector<Slot> slots;
  try {
    slots = find_slots(pool, options.needs);
  } catch (const Stopped& stop) {
    tell(fmt::format("stopped by {}, before the first job", stop.what()));
    return status_stopped;
  }
  Farm farm(options, pool, std::move(slots));
  const Summary& summary = farm.summary();
  try {
    farm.run();
  } catch (const Stopped& stop) {
    tell_failures(summary);
    tell(fmt::format("stopped by {}, with {} finished", stop.what(), counted(summary.finished(), "job")));
    advise(options, words, false);
    return status_stopped;
  } catch (const Error&) {
    tell_failures(summary);
    throw;
  }
  const int status = farm.status();
  if (status == 0) return status;
  tell_failures(summary);
  if (farm.halted()) tell("--halt ended the run");
  advise(options, words, summary.failed() > 0);
  return status;
}

}  // namespace

int run_jobs(const Options& options, std::span<const std::string> words) {
  if (options.dry_run) {
    if (is_root()) dry_run(options);
    return 0;
  }
  Spawner spawner(launched());
  equip_workers(spawner);
  // Only the root reports failed jobs, because some launchers combine the ranks' and others take the first.
  int status = 0;
  const int engine = drover::run(config_for(options), [&](Pool& pool) {
    status = status_of([&] { return drive(pool, options, words); });
    // A status of our own keeps the library from adding its advice on resuming to ours.
    return status == status_stopped ? status : 0;
  });
  constexpr int engine_stopped = 75;
  if (engine == engine_stopped || engine == status_stopped) return status_stopped;
  return engine == 0 ? status : status_error;
}

}  // namespace drover::cli
