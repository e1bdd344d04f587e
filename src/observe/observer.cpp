#include "observe/observer.hpp"

#include <cerrno>

namespace drover::detail {
namespace {

constexpr Nanos showing_period = 100ms;
/// Often enough that the samples of the root's load resolve a run of a second.
constexpr Nanos tracing_period = 20ms;
/// A pool that has had no work for this long gives the terminal back.
constexpr Nanos bar_lingers = 1s;

bool traces(const Config& config) { return config.trace && !config.trace->empty(); }

}  // namespace

bool Observer::is_wanted(const Config& config) {
  return traces(config) || progress_style(config.progress) != ProgressStyle::none;
}

Observer::Observer(Root& root, const Config& config)
    : root_(root), style_(progress_style(config.progress)), looked_at_(root.origin()) {
  if (!config.trace || config.trace->empty()) return;
  trace_.emplace(*config.trace, program_invocation_short_name, root.roster().workers());
  chronicle_ = &root.keep_chronicle();
}

void Observer::begin_run() {
  if (thread_) return;
  had_work_at_ = now();
  display_.emplace(style_);
  thread_.emplace("drover-observer", trace_ ? tracing_period : showing_period, [this] { look(false); });
}

void Observer::end_run() {
  if (!thread_) return;
  thread_.reset();
  look(true);
  display_.reset();
}

void Observer::look(bool last) {
  Lock lock = root_.guard();
  const Nanos time = now();
  const Progress progress = root_.progress();
  const std::uint64_t backlog = root_.backlog();
  const Nanos worked = chronicle_ != nullptr ? chronicle_->worked() : Nanos(0);
  if (chronicle_ != nullptr) chronicle_->swap_entries(entries_);
  lock.unlock();

  if (last || time - shown_at_ >= showing_period) show(progress, time);
  if (trace_) {
    for (Chronicle::Entry& entry : entries_) {
      entry.span.name = entry.name;
      entry.span.message = entry.message;
      trace_->add(entry.span);
    }
    const Seconds interval = time - std::exchange(looked_at_, time);
    trace_->load(time - root_.origin(), (worked - std::exchange(worked_, worked)) / interval, backlog);
    try {
      trace_->flush();
    } catch (const Error& error) {
      // A day's work is worth more than its timeline.
      report(std::string(error.what()) + " This run goes on without one.");
    }
  }
  entries_.clear();
}

void Observer::show(const Progress& progress, Nanos time) {
  shown_at_ = time;
  if (progress.total != progress.done + progress.failed) had_work_at_ = time;
  if (style_ == ProgressStyle::bar && time - had_work_at_ > bar_lingers) return display_.reset();
  if (!display_) display_.emplace(style_);
  display_->update(progress);
}

}  // namespace drover::detail
