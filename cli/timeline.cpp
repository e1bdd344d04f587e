#include "cli/timeline.hpp"

#include <algorithm>
#include <drover/error.hpp>

#include "cli/summary.hpp"

namespace drover::cli {

Timeline::Timeline(const Options& options, std::span<const WorkerInfo> slots) {
  if (options.trace.empty()) return;
  writer_.emplace(options.trace, options.command.empty() ? "drover run" : "drover run " + options.command,
                  slots);
}

TraceSpan Timeline::span_of(const Place& place, const Record& record) const {
  return {.worker = static_cast<int>(place.slot),
          .start = place.started - began_,
          .end = Clock::now() - began_,
          .name = record.command,
          .id = record.number,
          .attempt = static_cast<int>(place.attempt),
          .ready = place.ready - began_};
}

void Timeline::add(const Place& place, const Record& record) {
  if (!writer_) return;
  TraceSpan span = span_of(place, record);
  // The root may have heard of the end long after it.
  span.end = std::min(span.end, span.start + std::chrono::round<Clock::duration>(Seconds(record.runtime)));
  const std::string message = record.ok() ? "" : reason(record);
  span.message = message;
  if (!record.ok())
    span.failure = record.status == status_timed_out ? "timeout" : record.signal != 0 ? "signal" : "exit";
  writer_->add(span);
}

void Timeline::add_unfinished(const Place& place, const Record& record, std::string_view cause,
                              std::string_view message) {
  if (!writer_) return;
  TraceSpan span = span_of(place, record);
  span.failure = cause;
  span.message = message;
  writer_->add(span);
}

std::string Timeline::flush(std::uint64_t waiting_jobs) {
  if (!writer_) return {};
  const auto now = Clock::now();
  const Seconds elapsed = now - std::exchange(flushed_, now);
  writer_->load(now - began_, std::exchange(effort_, {}) / elapsed, waiting_jobs);
  return save(&TraceWriter::flush);
}

std::string Timeline::close() { return save(&TraceWriter::close); }

std::string Timeline::save(void (TraceWriter::*how)()) {
  try {
    if (writer_) ((*writer_).*how)();
    return {};
  } catch (const Error& error) {
    writer_.reset();
    return std::string("warning: ") + error.what();
  }
}

}  // namespace drover::cli
