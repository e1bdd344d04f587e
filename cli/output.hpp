#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cli/options.hpp"
#include "cli/results.hpp"
#include "cli/spool.hpp"

namespace drover::cli {

/// Puts the jobs' output in order. Jobs are known by their numbers, and a stream is 0 for standard output
/// and 1 for standard error.
class Output {
 public:
  using Writer = std::function<void(std::size_t stream, std::string_view bytes)>;
  using Written = std::function<void()>;

  /// A job that has held `patience` bytes is given the output, if that is its turn, and holds no more.
  Output(const OutputOptions& options, Writer write, std::size_t patience = 4 << 20);

  /// Starts an attempt, and forgets what is held of the one before. Only the last attempt's output counts.
  void begin(std::uint64_t job, const std::string& tag, bool last_attempt, std::optional<ResultFiles> files);
  void add(std::uint64_t job, std::size_t stream, std::string_view bytes);
  /// Calls `written` once all of the job's output is out.
  void end(std::uint64_t job, Written written);
  /// Gives up the jobs that have not ended, and prints those that waited for them.
  void flush();

  /// The jobs that run, or whose output waits.
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    explicit Entry(Spool& spool) : held{Held(spool), Held(spool)} {}

    std::array<Held, 2> held;
    std::array<bool, 2> within_line{};
    std::string tag;
    std::optional<ResultFiles> files;
    bool last_attempt = false;
    /// Set when the job has ended.
    Written written;
  };
  using Entries = std::map<std::uint64_t, Entry>;

  void emit(Entry& entry, std::size_t stream, std::string_view bytes);
  void release(Entry& entry, std::size_t stream);
  void retire(Entries::iterator place);
  void advance();

  Buffering buffering_;
  bool keep_order_;
  bool tag_;
  Writer write_;
  std::size_t patience_;
  Spool spool_;
  Entries entries_;
  /// The running job that has begun to print, and which all others wait for.
  std::optional<std::uint64_t> speaker_;
  /// Without -k, the jobs that ended in the meantime.
  std::deque<std::uint64_t> ended_;
};

}  // namespace drover::cli
