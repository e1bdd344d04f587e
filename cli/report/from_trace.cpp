#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <drover/error.hpp>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/report/numbering.hpp"
#include "cli/report/recording.hpp"

namespace drover::cli::report {
namespace {

constexpr int newest_format = 1;
constexpr double microsecond = 1e-6;

/// The fields of an event that we read, with those of its "args".
struct TraceEvent {
  using Number = std::optional<double>;
  using Id = std::optional<std::uint64_t>;

  std::string ph, name, title, program, failure, message;
  Number pid, tid, ts, dur, format, started, worker, attempt, count, busy, longest, ready, queued, dependent,
      chain, chain_work, load;
  Id id, item, after;
};

template <class T>
using Field = std::pair<std::string_view, T TraceEvent::*>;

template <class T, std::size_t Size>
T* field_of(TraceEvent& event, const std::array<Field<T>, Size>& fields, std::string_view key) {
  const auto found = std::ranges::find(fields, key, &Field<T>::first);
  return found == fields.end() ? nullptr : &(event.*found->second);
}

// clang-format off
constexpr std::array<Field<std::string>, 2> event_texts{{{"ph", &TraceEvent::ph}, {"name", &TraceEvent::name}}};
constexpr std::array<Field<TraceEvent::Number>, 4> event_numbers{{
    {"pid", &TraceEvent::pid}, {"tid", &TraceEvent::tid}, {"ts", &TraceEvent::ts}, {"dur", &TraceEvent::dur}}};
constexpr std::array<Field<std::string>, 4> argument_texts{{
    {"name", &TraceEvent::title}, {"program", &TraceEvent::program}, {"failure", &TraceEvent::failure},
    {"message", &TraceEvent::message}}};
constexpr std::array<Field<TraceEvent::Id>, 3> argument_ids{{
    {"id", &TraceEvent::id}, {"item", &TraceEvent::item}, {"after", &TraceEvent::after}}};
constexpr std::array<Field<TraceEvent::Number>, 13> argument_numbers{{
    {"ready", &TraceEvent::ready}, {"count", &TraceEvent::count}, {"busy", &TraceEvent::busy},
    {"longest", &TraceEvent::longest}, {"queued", &TraceEvent::queued}, {"dependent", &TraceEvent::dependent},
    {"chain", &TraceEvent::chain}, {"chain_work", &TraceEvent::chain_work}, {"attempt", &TraceEvent::attempt},
    {"load", &TraceEvent::load}, {"worker", &TraceEvent::worker}, {"format", &TraceEvent::format},
    {"started", &TraceEvent::started}}};
// clang-format on

/// Makes a recording of a trace's events, in whatever order they come.
class TraceBuilder {
 public:
  TraceBuilder(const std::string& path, std::size_t bytes) : path_(path) {
    constexpr std::size_t short_event = 100;
    run_.spans.reserve(bytes / short_event);
  }

  void add(TraceEvent& event) {
    ++events_;
    if (event.ph == "X") add_span(event);
    if (event.ph == "C" && event.load)
      run_.loads.push_back({time(event.ts), std::clamp(*event.load, 0.0, 1.0)});
    if (event.ph == "M") add_metadata(event);
  }

  [[nodiscard]] bool is_drovers() const { return is_drovers_; }

  Recording finish() {
    if (!is_drovers_) {
      throw Error(
          fmt::format("{} is neither a joblog nor a trace of drover's: it has no event named drover", path_));
    }
    if (damaged_) {
      throw Error(
          fmt::format("event {} of the trace {} has a number that is missing or out of range; delete it",
                      *damaged_, path_));
    }
    place_spans();
    for (const Load& load : run_.loads) run_.length = std::max(run_.length, load.time);
    run_.cut_short = !ended_;
    if (!ended_) {
      run_.notes.emplace_back(
          "The trace has no end: the run was killed, or is still going. What was running then is missing.");
    }
    return std::move(run_);
  }

 private:
  struct Track {
    double process;
    std::string name;
  };

  /// No real figure comes near the limit, and sums of figures below it are finite.
  double checked(TraceEvent::Number number) {
    if (number && *number >= 0 && *number < 1e17) return *number;
    if (!damaged_) damaged_ = events_;
    return 0;
  }

  double time(TraceEvent::Number number) { return checked(number) * microsecond; }

  void add_span(TraceEvent& event) {
    Span& span = run_.spans.emplace_back();
    threads_.push_back(checked(event.tid));
    span.name = std::move(event.name);
    span.start = time(event.ts);
    span.end = span.start + time(event.dur);
    span.ready = std::min(time(event.ready.value_or(0)), span.start);
    span.busy = time(event.busy ? event.busy : event.dur);
    span.longest = time(event.longest ? event.longest : event.dur);
    span.queued = std::min(time(event.queued.value_or(0)), span.end - span.start);
    span.id = event.id.value_or(0);
    span.item = event.item;
    span.count = static_cast<std::uint64_t>(std::max(1.0, checked(event.count.value_or(1))));
    span.is_retry = event.attempt > 1;
    span.dependent = 2 * event.dependent.value_or(event.after ? 1 : 0) >= static_cast<double>(span.count);
    span.chain = static_cast<std::uint64_t>(checked(event.chain.value_or(0)));
    span.chain_work = time(event.chain_work.value_or(0));
    if (!event.failure.empty()) {
      const bool has_kind = run_.commands || event.message.starts_with(event.failure);
      span.cause = causes_(event.message.empty() ? event.failure
                           : has_kind            ? event.message
                                                 : event.failure + ": " + event.message);
    }
  }

  void add_metadata(const TraceEvent& event) {
    if (event.name == "drover" && event.format) {
      if (*event.format > newest_format) {
        throw Error(
            fmt::format("the trace {} has format {}, and this drover reads up to {}; use a newer drover",
                        path_, *event.format, newest_format));
      }
      is_drovers_ = true;
      run_.program = event.program;
      run_.commands = event.program.starts_with("drover run");
      // A job is ready once it is read, which may be only when a slot is free for it.
      if (run_.commands) run_.least_lull = 1;
      run_.started = checked(event.started.value_or(0));
    } else if (event.name == "drover_end") {
      ended_ = true;
      run_.length = time(event.ts.value_or(0));
    } else if (event.name == "process_name") {
      processes_[checked(event.pid)] = event.title;
    } else if (event.name == "thread_name" && event.worker) {
      tracks_[checked(event.tid)] = {checked(event.pid), event.title};
    }
  }

  void place_spans() {
    Numbering hosts(run_.hosts);
    std::map<double, int> workers;
    for (const auto& [thread, track] : tracks_) {
      workers[thread] = static_cast<int>(run_.workers.size());
      run_.workers.push_back({track.name, hosts(processes_[track.process])});
    }
    for (std::size_t index = 0; index < threads_.size(); ++index) {
      Span& span = run_.spans[index];
      if (const auto worker = workers.find(threads_[index]); worker != workers.end()) {
        span.worker = worker->second;
      } else if (span.cause) {
        run_.not_run.push_back(span);
      } else {
        throw Error(
            fmt::format("the trace {} has tasks on thread {}, which no thread_name event makes a worker",
                        path_, threads_[index]));
      }
    }
    std::erase_if(run_.spans, [](const Span& span) { return span.worker == Span::nowhere; });
  }

  const std::string& path_;
  Recording run_;
  Numbering causes_{run_.causes};
  /// The thread of each span.
  std::vector<double> threads_;
  std::map<double, Track> tracks_;
  std::map<double, std::string> processes_;
  std::uint64_t events_ = 0;
  std::optional<std::uint64_t> damaged_;
  bool is_drovers_ = false;
  bool ended_ = false;
};

/// Hands over each event as it is parsed, so that a large trace needs no tree and a torn one loses only its
/// last event. The events are the outermost array, or else the member "traceEvents".
class TraceScanner final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit TraceScanner(TraceBuilder& builder) : builder_(builder) {}

  /// How many bytes had been read when the text stopped being JSON.
  std::optional<std::size_t> error_at;

  bool start_array(std::size_t /*size*/) override {
    if (depth_ == 0 || (depth_ == 1 && list_depth_ == 0 && key_ == "traceEvents")) list_depth_ = depth_ + 1;
    ++depth_;
    return true;
  }

  bool end_array() override {
    if (depth_-- == list_depth_) list_depth_ = 0;
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    ++depth_;
    if (level() == 1) event_ = {};
    if (level() == 2) in_arguments_ = key_ == "args";
    return true;
  }

  bool end_object() override {
    if (level() == 1) builder_.add(event_);
    if (level() == 2) in_arguments_ = false;
    --depth_;
    return true;
  }

  bool key(std::string& text) override {
    key_ = text;
    return true;
  }

  bool string(std::string& text) override {
    if (std::string* field = find(event_texts, argument_texts)) *field = text;
    if (TraceEvent::Number* field = find(event_numbers, argument_numbers)) *field = -1;
    return true;
  }

  bool number_unsigned(std::uint64_t number) override {
    TraceEvent::Id* field = is_argument() ? field_of(event_, argument_ids, key_) : nullptr;
    if (field == nullptr) return number_float(static_cast<double>(number), {});
    *field = number;
    return true;
  }

  bool number_float(double number, const std::string& /*text*/) override {
    if (TraceEvent::Number* field = find(event_numbers, argument_numbers)) *field = number;
    return true;
  }

  bool number_integer(std::int64_t number) override { return number_float(static_cast<double>(number), {}); }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    error_at = position;
    return false;
  }

 private:
  /// 1 in an event, 2 in a member of one.
  [[nodiscard]] std::size_t level() const { return list_depth_ == 0 ? 0 : depth_ - list_depth_; }
  [[nodiscard]] bool is_argument() const { return level() == 2 && in_arguments_; }

  template <class T, std::size_t Outer, std::size_t Inner>
  T* find(const std::array<Field<T>, Outer>& outer, const std::array<Field<T>, Inner>& inner) {
    if (level() == 1) return field_of(event_, outer, key_);
    return is_argument() ? field_of(event_, inner, key_) : nullptr;
  }

  TraceBuilder& builder_;
  TraceEvent event_;
  std::string key_;
  std::size_t depth_ = 0;
  std::size_t list_depth_ = 0;
  bool in_arguments_ = false;
};

}  // namespace

Recording parse_trace(std::string_view text, const std::string& path) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  TraceBuilder builder(path, text.size());
  TraceScanner scanner(builder);
  nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &scanner);
  // An error at the very end is where a killed run stopped writing.
  if (scanner.error_at && *scanner.error_at < text.size() && builder.is_drovers()) {
    const auto line = std::ranges::count(text.substr(0, *scanner.error_at - 1), '\n') + 1;
    throw Error(fmt::format("line {} of the trace {} is damaged; delete that line", line, path));
  }
  return builder.finish();
}

}  // namespace drover::cli::report
