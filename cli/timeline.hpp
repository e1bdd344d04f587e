#pragma once

#include <drover/trace.hpp>
#include <optional>
#include <span>
#include <string>

#include "cli/joblog.hpp"
#include "cli/options.hpp"

namespace drover::cli {

/// The file of --trace, with a track for each slot and a span for each attempt at a job. All times are the
/// root's, so the hosts' clocks need not agree. Without --trace it does nothing.
class Timeline {
 public:
  struct Place {
    std::size_t slot = 0;
    unsigned attempt = 0;
    /// Since when it lacked only a slot, and when it got one.
    Clock::time_point ready;
    Clock::time_point started;
  };

  /// While it lives, the root counts as busy.
  class Effort {
   public:
    explicit Effort(Timeline& timeline) : timeline_(timeline) {}
    Effort(const Effort&) = delete;
    Effort& operator=(const Effort&) = delete;
    ~Effort() { timeline_.effort_ += Clock::now() - began_; }

   private:
    Timeline& timeline_;
    Clock::time_point began_ = Clock::now();
  };

  /// `slots` has an entry for each, with its index as the id. Throws if the file cannot be written.
  Timeline(const Options& options, std::span<const WorkerInfo> slots);

  void add(const Place& place, const Record& record);
  /// Adds an attempt that ends now without a status, for a `cause` such as "cancelled".
  void add_unfinished(const Place& place, const Record& record, std::string_view cause,
                      std::string_view message);

  /// Both return a warning if the file cannot be written, because that is no reason to end the jobs.
  [[nodiscard]] std::string flush(std::uint64_t waiting_jobs);
  [[nodiscard]] std::string close();

 private:
  [[nodiscard]] TraceSpan span_of(const Place& place, const Record& record) const;
  std::string save(void (TraceWriter::*how)());

  std::optional<TraceWriter> writer_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point flushed_ = began_;
  Seconds effort_{0};
};

}  // namespace drover::cli
