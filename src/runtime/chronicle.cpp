#include "runtime/chronicle.hpp"

#include <algorithm>
#include <map>

namespace drover::detail {

Chronicle::Chronicle(const Roster& roster, Nanos origin)
    : origin_(origin), last_end_(roster.workers().size(), origin) {
  std::map<std::string_view, std::size_t> hosts{{roster.processes().front().host, 0}};
  for (const WorkerInfo& worker : roster.workers()) {
    host_of_.push_back(hosts.try_emplace(worker.host, hosts.size()).first->second);
  }
  leads_.resize(hosts.size());
  leads_.front() = Nanos(0);
}

void Chronicle::ready(const Work& work, std::optional<std::uint64_t> after) {
  notes_[&work] = {.ready = now(), .after = after};
}

void Chronicle::sent(const Work& work) { notes_[&work].sent = now(); }

/// An attempt starts after it was sent and ends before the root hears of that, which bounds its host's clock
/// from both sides. Keeping within each new pair of bounds needs no messages, and follows a clock that
/// drifts.
Nanos Chronicle::lead_of(int worker, const Timing& timing, Nanos sent, Nanos received) {
  const auto [least, most] = std::minmax({timing.start + timing.elapsed - received, timing.start - sent});
  std::optional<Nanos>& lead = leads_[host_of_[worker]];
  lead = std::clamp(lead.value_or(least + (most - least) / 2), least, most);
  return *lead;
}

Chronicle::Entry& Chronicle::add(const Work& work, int worker, Nanos start, Nanos end) {
  const Work::Extent extent = work.extent();
  const Note& note = notes_[&work];
  Entry& entry = entries_.emplace_back();
  entry.span = {.worker = worker,
                .start = start - origin_,
                .end = end - origin_,
                .id = extent.id,
                .item = extent.first,
                .attempt = work.attempt_number,
                .count = extent.count,
                .ready = note.ready - origin_,
                .after = note.after};
  if (!extent.name.empty()) {
    entry.name = extent.name;
  } else {
    entry.name = extent.first ? "map " + std::to_string(extent.id) : "task";
  }
  return entry;
}

void Chronicle::ended(const Work& work, int worker, const Timing* timing, std::optional<Failure> failure) {
  const Nanos sent = notes_[&work].sent;
  Nanos end = now();
  Nanos start = std::max(sent, last_end_[worker]);
  if (timing != nullptr) {
    start = timing->start - lead_of(worker, *timing, sent, end);
    end = start + timing->elapsed;
  }
  last_end_[worker] = end;

  const Work::Extent extent = work.extent();
  if (failure && extent.delivered > 0) {
    // Nothing says when the item that failed began, so it gets an equal share of the time.
    const Nanos share = (end - start) / static_cast<Nanos::rep>(extent.delivered + extent.count);
    const Nanos split = start + share * static_cast<Nanos::rep>(extent.delivered);
    TraceSpan& before = add(work, worker, std::exchange(start, split), split).span;
    before.item = extent.first.value_or(0) - extent.delivered;
    before.count = extent.delivered;
  }
  Entry& entry = add(work, worker, start, end);
  if (timing != nullptr && timing->waited > Nanos(0)) entry.span.busy = timing->elapsed - timing->waited;
  if (failure) {
    entry.span.failure = to_string(*failure);
    const bool has_text = failure == Failure::exception || failure == Failure::crash;
    if (has_text && work.mishap) entry.message = work.mishap->text;
  } else if (extent.delivered > 0) {
    entry.span.item = extent.first.value_or(0) - extent.delivered;
    entry.span.count += extent.delivered;
  }
}

void Chronicle::dropped(const Work& work, const Fault& fault) {
  const Nanos time = now();
  Entry& entry = add(work, TraceSpan::nowhere, time, time);
  entry.span.failure = to_string(fault.error.kind());
  entry.message = (fault.cause ? *fault.cause : fault).error.what();
}

}  // namespace drover::detail
