#include "cli/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <drover/error.hpp>
#include <drover/run.hpp>

#include "cli/text.hpp"
#include "cli/values.hpp"

namespace drover::cli {
namespace {

struct Given {
  Options& options;
  const std::string& value;
  unsigned cores;
};

struct Flag {
  /// The spellings that --help shows, and then others of GNU Parallel's.
  std::string_view names;
  std::string_view aliases;
  /// Empty for a flag without a value.
  std::string_view value;
  std::string_view help;
  void (*apply)(Given);
};

const std::string& nonempty(const std::string& value) {
  if (value.empty()) throw Error("some text");
  return value;
}

void set_header(Given given) {
  if (given.value != ":" && given.value != "1") throw Error("':' for the first row");
  given.options.input.header = true;
}

void set_results(Given given) {
  for (const char* table : {".csv", ".tsv", ".json"}) {
    if (given.value.ends_with(table)) throw Error("a folder or a file's name; for a table, use --joblog");
  }
  given.options.output.results = nonempty(given.value);
}

void set_workdir(Given given) {
  if (given.value == "...") throw Error("a folder");
  given.options.workdir = nonempty(given.value);
}

// clang-format off
constexpr Flag known_flags[] = {
    {"-a, --arg-file", "--argfile", "FILE", "read arguments from FILE, as :::: does",
     [](Given g) { g.options.input.sources.push_back({g.value, {}, false}); }},
    {"--link", "--xapply", "", "take the sources in step, repeating the shorter ones",
     [](Given g) { g.options.input.link = true; }},
    {"-0, --null", "", "", "arguments end with a NUL byte, not with a line end",
     [](Given g) { g.options.input.null = true; }},
    {"-C, --colsep", "--col-sep", "SEP", "cut each line into columns {1}, {2}, ...",
     [](Given g) { g.options.input.separator = nonempty(g.value); }},
    {"--csv", "", "", "read CSV, with quoted fields", [](Given g) { g.options.input.csv = true; }},
    {"--header", "", ":", "the first row names the columns, for {name}", set_header},
    {"-N", "--max-replace-args, --maxreplaceargs", "N", "give each job N rows",
     [](Given g) { g.options.input.rows = parse_count(g.value, 0); }},
    {"-j, --jobs", "-P, --max-procs, --maxprocs", "N", "jobs at once (default: the cores; 1 on each rank)",
     [](Given g) { g.options.jobs = parse_jobs(g.value, g.cores); }},
    {"--cores", "", "N", "reserve N cores for each job",
     [](Given g) { g.options.needs.cores = parse_count(g.value, 1); }},
    {"--gpus", "", "N", "reserve N GPUs for each job",
     [](Given g) { g.options.needs.gpus = parse_count(g.value, 1); }},
    {"--workdir", "--work-dir, --wd", "DIR", "run jobs in DIR, made if need be", set_workdir},
    {"--delay", "", "TIME", "wait this long between two starts",
     [](Given g) { g.options.delay = parse_seconds(g.value); }},
    {"--timeout", "", "TIME", "end a job that has run this long",
     [](Given g) { g.options.timeout = parse_seconds(g.value); }},
    {"--retries", "", "N", "try a failing job N times in all",
     [](Given g) { g.options.attempts = std::max(1U, parse_count(g.value, 0)); }},
    {"--halt", "--halt-on-error, --haltonerror", "WHEN", "stop early, as in now,fail=1 or soon,fail=20%",
     [](Given g) { g.options.halt = parse_halt(g.value); }},
    {"--deadline", "", "TIME", "stop cleanly this long after the start",
     [](Given g) { g.options.deadline = parse_seconds(g.value); }},
    {"-k, --keep-order", "--keeporder", "", "print output in the order of the input",
     [](Given g) { g.options.output.keep_order = true; }},
    {"--line-buffer", "--lb, --linebuffer, --line-buffered, --linebuffered", "", "print whole lines as they come",
     [](Given g) { g.options.output.buffering = Buffering::line; }},
    {"-u, --ungroup", "", "", "print output as it comes",
     [](Given g) { g.options.output.buffering = Buffering::none; }},
    {"--tag", "", "", "start each line with the job's arguments", [](Given g) { g.options.output.tag = true; }},
    {"--results", "--result, --res", "DIR", "save each job's output in files under DIR", set_results},
    {"--joblog", "--jl", "FILE", "record each finished job in FILE",
     [](Given g) { g.options.joblog = nonempty(g.value); }},
    {"--resume", "", "", "skip the jobs that are in the joblog",
     [](Given g) { g.options.resume = std::max(g.options.resume, Resume::unfinished); }},
    {"--resume-failed", "--resumefailed", "", "skip only those that succeeded",
     [](Given g) { g.options.resume = Resume::failed; }},
    {"--progress", "", "", "show progress, also in a log or under a launcher",
     [](Given g) { if (g.options.progress == ProgressStyle::none) g.options.progress = ProgressStyle::lines; }},
    {"--bar", "", "", "show it as GNU Parallel's bar", [](Given g) { g.options.progress = ProgressStyle::parallel_bar; }},
    {"--eta", "", "", "show it as GNU Parallel's line with the time left",
     [](Given g) { if (g.options.progress != ProgressStyle::parallel_bar) g.options.progress = ProgressStyle::parallel_eta; }},
    {"--trace", "", "FILE", "write a timeline, for `drover report` and Perfetto",
     [](Given g) { g.options.trace = nonempty(g.value); }},
    {"--dry-run", "--dryrun, --dr", "", "print the commands and run nothing", [](Given g) { g.options.dry_run = true; }},
    {"-h, --help", "", "", "print this", [](Given g) { g.options.help = true; }},
    {"-V, --version", "", "", "print the version and the MPI", [](Given g) { g.options.version = true; }},
};
// clang-format on

const Flag& find_flag(std::string_view name) {
  for (const Flag& flag : known_flags) {
    for (const std::string_view list : {flag.names, flag.aliases}) {
      const auto names = split(list, ", ");
      if (std::ranges::find(names, name) != names.end()) return flag;
    }
  }
  throw Error(fmt::format("the option {} is not supported; `drover run --help` lists those that are", name));
}

bool starts_source(std::string_view word) {
  return word == ":::" || word == ":::+" || word == "::::" || word == "::::+";
}

/// GNU Parallel's grammar: options, then the command from the first other word, then the sources.
class OptionParser {
 public:
  OptionParser(std::span<const std::string> words, unsigned cores) : words_(words), cores_(cores) {}

  Options parse() && {
    while (!words_.empty() && words_[0].size() > 1 && words_[0][0] == '-') {
      const std::string& word = take();
      if (word == "--") break;
      word[1] == '-' ? long_option(word) : short_options(word);
    }
    options_.command = join(take_plain_words(), " ");
    while (!words_.empty()) source();
    return std::move(options_);
  }

 private:
  const std::string& take() { return std::exchange(words_, words_.subspan(1))[0]; }

  std::span<const std::string> take_plain_words() {
    const auto count = static_cast<std::size_t>(std::ranges::find_if(words_, starts_source) - words_.begin());
    return std::exchange(words_, words_.subspan(count)).first(count);
  }

  void long_option(const std::string& word) {
    const std::size_t equals = word.find('=');
    std::optional<std::string> value;
    if (equals != std::string::npos) value = word.substr(equals + 1);
    apply(word.substr(0, equals), std::move(value));
  }

  void short_options(const std::string& word) {
    for (std::size_t at = 1; at < word.size(); ++at) {
      const std::string name{'-', word[at]};
      if (!find_flag(name).value.empty() && at + 1 < word.size()) return apply(name, word.substr(at + 1));
      apply(name, std::nullopt);
    }
  }

  void apply(const std::string& name, std::optional<std::string> value) {
    const Flag& flag = find_flag(name);
    if (flag.value.empty() && value) throw Error(fmt::format("{} takes no value", name));
    if (!flag.value.empty() && !value) {
      if (words_.empty() && name == "--header" && launched()) {
        throw Error(
            fmt::format("{0} needs a value. A launcher takes a lone ':' for itself, so write {0}=:", name));
      }
      if (words_.empty() || starts_source(words_[0])) {
        throw Error(fmt::format("{0} needs a value, as in {0} {1}", name, flag.value));
      }
      value = take();
    }
    try {
      flag.apply({options_, value.value_or(""), cores_});
    } catch (const Error& expected) {
      throw Error(fmt::format("{} '{}' is not supported: it takes {}", name, *value, expected.what()));
    }
  }

  void source() {
    const std::string& mark = take();
    const auto words = take_plain_words();
    auto& sources = options_.input.sources;
    const bool linked = mark.ends_with('+');
    if (linked && sources.empty()) throw Error(fmt::format("{} needs a source before it to link to", mark));
    if (mark.starts_with("::::")) {
      if (words.empty()) throw Error(fmt::format("{} needs the name of a file after it", mark));
      for (const std::string& file : words) sources.push_back({file, {}, linked});
    } else {
      sources.push_back({std::nullopt, {words.begin(), words.end()}, linked});
    }
  }

  std::span<const std::string> words_;
  unsigned cores_;
  Options options_;
};

/// The style to show, given the one that options asked for.
ProgressStyle settle_progress(ProgressStyle asked) {
  // A launcher passes on whole lines, and mixes the two streams as it likes.
  if (asked == ProgressStyle::lines || (asked != ProgressStyle::none && launched()))
    return progress_style(true);
  if (asked != ProgressStyle::none) return asked;
  const std::string_view text = trimmed(variable("DROVER_PROGRESS"));
  const std::optional<bool> setting = parse_switch(text);
  if (!setting && !text.empty()) {
    throw Error(fmt::format("DROVER_PROGRESS is '{}'; set it to 1 or 0, or unset it", abridged(text)));
  }
  return progress_style(setting);
}

}  // namespace

Options parse_options(std::span<const std::string> words, unsigned cores) {
  Options options = OptionParser(words, cores).parse();
  InputOptions& input = options.input;
  if (input.sources.empty()) input.sources.push_back({"-", {}, false});
  if (std::ranges::count(input.sources, std::optional<std::string>("-"), &SourceOptions::file) > 1) {
    throw Error("standard input can be only one of the sources");
  }
  if (input.header && !input.csv && input.separator.empty()) input.separator = "\t";
  if (options.resume != Resume::no && (options.joblog.empty() || options.joblog == "-")) {
    throw Error("--resume and --resume-failed need --joblog FILE, which says what has been done");
  }
  options.progress = settle_progress(options.progress);
  if (options.trace.empty()) options.trace = trimmed(variable("DROVER_TRACE"));
  return options;
}

std::string describe_options() {
  std::string text;
  for (const Flag& flag : known_flags) {
    text += fmt::format("  {:<22}{}\n", fmt::format("{} {}", flag.names, flag.value), flag.help);
  }
  return text;
}

}  // namespace drover::cli
