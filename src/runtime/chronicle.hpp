#pragma once

#include <drover/trace.hpp>

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/roster.hpp"
#include "runtime/work.hpp"

namespace drover::detail {

/// The root's notes for a trace: what ran where and when, on the root's clock. It needs the node's lock, and
/// leaves all formatting to whoever takes its entries.
class Chronicle {
 public:
  /// A span, with the texts that its views are to point at.
  struct Entry {
    TraceSpan span;
    std::string name;
    std::string message;
  };

  Chronicle(const Roster& roster, Nanos origin);

  /// `after` is the task whose end has made it ready, if any.
  void ready(const Work& work, std::optional<std::uint64_t> after);
  void sent(const Work& work);
  /// An attempt has ended. `timing` is on its worker's clock, and null if the worker has died.
  void ended(const Work& work, int worker, const Timing* timing, std::optional<Failure> failure);
  /// The job has failed without running.
  void dropped(const Work& work, const Fault& fault);
  void forget(const Work& work) { notes_.erase(&work); }

  /// The root's load is the time from a first `begin_work` to the next `end_work`.
  void begin_work() noexcept {
    if (working_since_ == never) working_since_ = now();
  }
  void end_work() noexcept {
    if (working_since_ != never) worked_ += now() - std::exchange(working_since_, never);
  }
  [[nodiscard]] Nanos worked() const noexcept { return worked_; }

  /// Swaps the entries so far for an empty vector, whose memory is used again.
  void swap_entries(std::vector<Entry>& empty) noexcept { entries_.swap(empty); }

 private:
  struct Note {
    Nanos ready{0};
    Nanos sent{0};
    std::optional<std::uint64_t> after;
  };

  Nanos lead_of(int worker, const Timing& timing, Nanos sent, Nanos received);
  Entry& add(const Work& work, int worker, Nanos start, Nanos end);

  Nanos origin_;
  std::vector<std::size_t> host_of_;         ///< By worker.
  std::vector<std::optional<Nanos>> leads_;  ///< By host: how far its clock is ahead of the root's.
  std::vector<Nanos> last_end_;              ///< By worker.
  std::unordered_map<const Work*, Note> notes_;
  std::vector<Entry> entries_;
  Nanos working_since_ = never;
  Nanos worked_{0};
};

}  // namespace drover::detail
