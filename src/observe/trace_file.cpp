#include <drover/error.hpp>
#include <drover/trace.hpp>

#include <fmt/compile.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>
#include <system_error>
#include <vector>

namespace drover {
namespace trace_file {
namespace {

using std::chrono::nanoseconds;
using namespace std::chrono_literals;

constexpr int format_version = 1;
/// Shorter tasks are merged.
constexpr nanoseconds short_task = 1ms;
/// After a worker's short tasks have changed their name this often, they are merged whatever their names.
constexpr int most_name_changes = 1000;
constexpr std::size_t longest_text = 4096;

/// How long a merged span may be. It widens, so the file grows with the logarithm of the run's length.
nanoseconds merge_width(nanoseconds time) { return std::max<nanoseconds>(5ms, time / 256); }

std::string json_string(std::string_view text) {
  return nlohmann::json(text.substr(0, longest_text))
      .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// The longest line of dependent tasks that ends in some task.
struct Chain {
  std::uint64_t tasks = 0;
  nanoseconds work{};
};

/// The chains that end in recent tasks. One that is forgotten had a successor that queued behind tens of
/// thousands of other tasks, and so did not limit the run.
class Chains {
 public:
  Chain extend(const TraceSpan& span, nanoseconds work) {
    Chain chain{1, work};
    if (span.after) {
      const Entry& before = entry(*span.after);
      const bool known = before.id == *span.after && before.chain.tasks > 0;
      chain = known ? Chain{before.chain.tasks + 1, before.chain.work + work} : Chain{2, work};
    }
    entry(span.id) = {span.id, chain};
    return chain;
  }

 private:
  struct Entry {
    std::uint64_t id = 0;
    Chain chain;
  };
  static constexpr std::size_t size = 1 << 16;

  Entry& entry(std::uint64_t id) { return entries_[(id + (id >> 32) * 40503) % size]; }

  std::vector<Entry> entries_{size};
};

/// What becomes one event: a span, or several that were merged. Its id is that of its longest task.
struct Event {
  TraceSpan span;
  nanoseconds busy{};
  nanoseconds longest{};
  /// The part of its gaps in which the next task was ready.
  nanoseconds queued{};
  /// Its tasks that waited for a dependency.
  std::uint64_t dependent = 0;
  Chain chain;
  bool mixed = false;
};

struct Interval {
  nanoseconds start;
  nanoseconds end;
  bool merged;
};

struct Track {
  int process = 0;
  int thread = 0;
  /// Short tasks that more may join, and their name.
  std::optional<Event> open;
  std::string name;
  int name_changes = 0;
  /// The written events that a later span could start inside: the merged ones, and the last.
  std::vector<Interval> written;

  /// Viewers drop a span that overlaps another without containing it, as a waiting task would if its first
  /// nested tasks were merged with earlier ones. Returns the first start that avoids this.
  nanoseconds place(nanoseconds start, nanoseconds end, bool merged) {
    while (!written.empty() && written.back().start >= start && written.back().end <= end) written.pop_back();
    if (!written.empty()) {
      start = std::max(start, written.back().end);
      if (!written.back().merged) written.pop_back();
    }
    written.push_back({start, std::max(start, end), merged});
    return start;
  }
};

/// Adds `next` to `open`, which it either follows or contains.
void merge(Event& open, const Event& next) {
  const nanoseconds gap = next.span.start - open.span.end;
  open.queued += std::max(0ns, std::min(gap, next.span.start - next.span.ready));
  open.span.start = std::min(open.span.start, next.span.start);
  open.span.end = std::max(open.span.end, next.span.end);
  open.span.count += next.span.count;
  open.busy = std::min(open.busy + next.busy, open.span.end - open.span.start);
  open.dependent += next.dependent;
  if (next.chain.tasks > open.chain.tasks) open.chain = next.chain;
  if (next.longest > open.longest) {
    open.longest = next.longest;
    open.span.id = next.span.id;
    open.span.item = next.span.item;
  }
}

}  // namespace
}  // namespace trace_file

class TraceWriter::State {
  using Event = trace_file::Event;
  using Track = trace_file::Track;
  using Time = std::chrono::nanoseconds;

 public:
  State(const std::filesystem::path& path, std::string_view program, std::span<const WorkerInfo> workers)
      : path_(path.string()), file_(std::fopen(path.c_str(), "we"), &close_file) {
    if (!file_) fail();
    // A child that is forked must not inherit text to write.
    std::setvbuf(file_.get(), nullptr, _IONBF, 0);
    describe(program, workers);
    write_out();
  }

  void add(const TraceSpan& span) {
    if (!file_) return;
    const auto index = static_cast<std::size_t>(span.worker) + 1;
    if (index >= tracks_.size() || tracks_[index].thread == 0) {
      throw Error(fmt::format("the trace {} has no worker {}", path_, span.worker));
    }
    Track& track = tracks_[index];
    const Event event = event_of(span);
    latest_ = std::max(latest_, event.span.end);
    const auto count = static_cast<Time::rep>(event.span.count);
    const bool is_short = span.failure.empty() && span.attempt <= 1 &&
                          event.span.end - event.span.start < trace_file::short_task * count;
    if (is_short && track.open && joins(track, event.span)) return trace_file::merge(*track.open, event);
    seal(track);
    if (!is_short) return write(track, event, span.name);
    track.open = event;
    track.name = span.name;
  }

  void load(Time time, double fraction, std::uint64_t ready) {
    if (!file_ || time <= load_.until) return;
    const auto length = static_cast<double>((time - load_.until).count());
    load_.fraction += length * (fraction > 0 ? std::min(fraction, 1.0) : 0.0);
    load_.ready += length * static_cast<double>(ready);
    load_.until = time;
    latest_ = std::max(latest_, time);
    if (time - load_.since >= trace_file::merge_width(time)) write_load();
  }

  void flush() {
    if (!file_) return;
    // The run's clock goes on also when nothing is added.
    const auto now = std::chrono::steady_clock::now();
    if (latest_ != news_.time) news_ = {latest_, now};
    const Time time = latest_ + (now - news_.heard);
    for (Track& track : tracks_) {
      if (track.open && time - track.open->span.start >= trace_file::merge_width(time)) seal(track);
    }
    write_out();
  }

  void close() {
    if (!file_) return;
    for (Track& track : tracks_) seal(track);
    write_load();
    text_ += ",\n{\"ph\":\"M\",\"name\":\"drover_end\"";
    put("pid", root());
    put("ts", latest_);
    text_ += ",\"args\":{}}\n]\n";
    write_out();
    if (std::fclose(file_.release()) != 0) fail();
  }

 private:
  static void close_file(std::FILE* file) { std::fclose(file); }

  [[nodiscard]] int root() const { return tracks_.front().process; }

  /// Perfetto gives a meaning to the id 0, and to a thread with its process's id, so all ids differ.
  void describe(std::string_view program, std::span<const WorkerInfo> workers) {
    using trace_file::json_string;
    int last = TraceSpan::nowhere;
    for (const WorkerInfo& worker : workers) last = std::max(last, worker.id);
    tracks_.resize(last + 2);
    tracks_.front().thread = last + 2;
    tracks_.front().process = last + 3;
    text_ = fmt::format(
        "[\n"
        R"({{"ph":"M","name":"drover","pid":{},"args":{{"format":{},"version":"{}","program":{},"started":{}}}}})",
        root(), trace_file::format_version, DROVER_VERSION, json_string(program), std::time(nullptr));
    const auto name = [&](std::string_view kind, int process, int thread, const std::string& arguments) {
      text_ += fmt::format(
          ",\n"
          R"({{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":{}}}}})",
          kind, process, thread, arguments);
    };
    name("process", root(), root(), R"("root")");
    name("thread", root(), tracks_.front().thread, R"("not run")");
    std::map<std::string_view, int> hosts;
    for (const WorkerInfo& worker : workers) {
      const auto [host, is_new] = hosts.emplace(worker.host, root() + 1 + hosts.size());
      if (is_new) name("process", host->second, host->second, json_string(worker.host));
      Track& track = tracks_.at(worker.id + 1);
      track.process = host->second;
      track.thread = worker.id + 1;
      name("thread", track.process, track.thread,
           fmt::format(R"x("worker {0} (rank {1})","worker":{0},"rank":{1})x", worker.id, worker.rank));
    }
  }

  Event event_of(const TraceSpan& given) {
    Event event;
    TraceSpan& span = event.span = given;
    span.start = std::max(span.start, Time(0));
    span.end = std::max(span.end, span.start);
    span.ready = std::clamp(span.ready, Time(0), span.start);
    span.count = std::max<std::uint64_t>(span.count, 1);
    const Time length = span.end - span.start;
    event.busy = std::clamp(span.busy.value_or(length), Time(0), length);
    event.longest = span.count == 1 ? length : event.busy / static_cast<Time::rep>(span.count);
    event.dependent = span.after ? span.count : 0;
    event.chain = chains_.extend(span, event.longest);
    return event;
  }

  static bool joins(Track& track, const TraceSpan& span) {
    const Time width = trace_file::merge_width(span.end);
    const TraceSpan& open = track.open->span;
    if (span.end - std::min(open.start, span.start) > width || span.start - open.end > width / 4)
      return false;
    if (span.name == track.name) return true;
    if (track.name_changes < trace_file::most_name_changes) {
      ++track.name_changes;
      return false;
    }
    track.open->mixed = true;
    return true;
  }

  void seal(Track& track) {
    if (!track.open) return;
    write(track, *track.open, track.open->mixed ? "short tasks" : std::string_view(track.name));
    track.open.reset();
  }

  void put(std::string_view key, std::uint64_t number) {
    fmt::format_to(std::back_inserter(text_), FMT_COMPILE(",\"{}\":{}"), key, number);
  }

  /// The format counts in microseconds.
  void put(std::string_view key, Time time) {
    fmt::format_to(std::back_inserter(text_), FMT_COMPILE(",\"{}\":{}.{:03}"), key, time.count() / 1000,
                   time.count() % 1000);
  }

  void write(Track& track, const Event& event, std::string_view name) {
    const TraceSpan& span = event.span;
    const Time start = track.place(span.start, span.end, span.count > 1);
    const Time length = std::max(span.end - start, Time(0));
    text_ += ",\n{\"ph\":\"X\",\"name\":";
    text_ += trace_file::json_string(name);
    put("pid", track.process);
    put("tid", track.thread);
    put("ts", start);
    put("dur", length);
    fmt::format_to(std::back_inserter(text_), FMT_COMPILE(",\"args\":{{\"id\":{}"), span.id);
    if (span.item) put("item", *span.item);
    if (span.attempt > 1) put("attempt", span.attempt);
    if (span.count > 1) put("count", span.count);
    if (event.busy < length) put("busy", event.busy);
    if (event.longest != length) put("longest", event.longest);
    if (span.ready > Time(0)) put("ready", span.ready);
    if (event.queued > Time(0)) put("queued", event.queued);
    if (span.after) put("after", *span.after);
    if (event.dependent > 0) {
      if (span.count > 1) put("dependent", event.dependent);
      put("chain", event.chain.tasks);
      put("chain_work", event.chain.work);
    }
    if (!span.failure.empty()) {
      text_ += fmt::format(R"(,"failure":{},"message":{})", trace_file::json_string(span.failure),
                           trace_file::json_string(span.message));
    }
    text_ += "}}";
  }

  /// A counter holds from its time until the next one, so it is dated at the start of what it measured.
  void write_load() {
    const auto length = static_cast<double>((load_.until - load_.since).count());
    if (length <= 0) return;
    text_ += ",\n{\"ph\":\"C\",\"name\":\"root\"";
    put("pid", root());
    put("ts", load_.since);
    text_ += fmt::format(R"(,"args":{{"load":{:.3f},"ready":{:.1f}}}}})", load_.fraction / length,
                         load_.ready / length);
    load_ = {load_.until, load_.until};
  }

  void write_out() {
    if (std::fwrite(text_.data(), 1, text_.size(), file_.get()) != text_.size()) fail();
    text_.clear();
  }

  [[noreturn]] void fail() {
    const std::string cause = std::generic_category().message(errno);
    file_.reset();
    throw Error(fmt::format("cannot write the trace {}: {}. Name another file, or run without a trace.",
                            path_, cause));
  }

  std::string path_;
  std::unique_ptr<std::FILE, void (*)(std::FILE*)> file_;
  std::string text_;
  /// First the track of tasks that ran nowhere, then the workers' by id.
  std::vector<Track> tracks_;
  trace_file::Chains chains_;
  Time latest_{};
  /// When a flush first saw the present `latest_`.
  struct {
    Time time{};
    std::chrono::steady_clock::time_point heard = std::chrono::steady_clock::now();
  } news_;
  /// Sums over the time that no counter covers yet, weighted by time.
  struct {
    Time since{};
    Time until{};
    double fraction = 0;
    double ready = 0;
  } load_;
};

TraceWriter::TraceWriter(const std::filesystem::path& path, std::string_view program,
                         std::span<const WorkerInfo> workers)
    : state_(std::make_unique<State>(path, program, workers)) {}

TraceWriter::TraceWriter(TraceWriter&&) noexcept = default;

TraceWriter::~TraceWriter() {
  try {
    if (state_) state_->close();
  } catch (const Error&) {
    // Whoever wants to know calls close.
  }
}

void TraceWriter::add(const TraceSpan& span) { state_->add(span); }

void TraceWriter::load(std::chrono::nanoseconds time, double fraction, std::uint64_t ready) {
  state_->load(time, fraction, ready);
}

void TraceWriter::flush() { state_->flush(); }

void TraceWriter::close() { state_->close(); }

}  // namespace drover
