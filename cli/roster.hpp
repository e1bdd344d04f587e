#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/resources.hpp"
#include "cli/system.hpp"

namespace drover::cli {

/// Says which slot takes the next job, and keeps jobs from a host that only fails them.
///
/// Such a host would empty the list before another had finished one job. So after a few quick failures in a
/// row it is a suspect, and gets a job only now and then. It is barred when it goes on failing jobs whose
/// neighbours in the list succeed elsewhere, more often than chance explains.
class Roster {
 public:
  explicit Roster(std::vector<Slot> slots);

  [[nodiscard]] const Slot& slot(std::size_t index) const { return slots_[index]; }
  [[nodiscard]] std::size_t size() const { return slots_.size(); }
  /// Whether every slot has been lost.
  [[nodiscard]] bool empty() const;

  /// A free slot that may have a job now. For a retry, it is not on the host of the slot `after`, if
  /// another host is sound.
  [[nodiscard]] std::optional<std::size_t> find(Clock::time_point now,
                                                std::optional<std::size_t> after) const;
  void occupy(std::size_t slot, Clock::time_point now);
  /// Frees the slot and judges its host by the job. Returns a warning for the user, or nothing.
  std::string release(std::size_t slot, std::uint64_t job, bool ok, Seconds runtime, Clock::time_point now);
  /// The occupied slot's worker is gone.
  void lose(std::size_t slot) { --hosts_[host_of_[slot]].slots; }

  /// Warnings about hosts that were still suspects at the end.
  [[nodiscard]] std::vector<std::string> last_warnings() const;

 private:
  struct Host {
    std::string name;
    std::set<std::size_t> free;
    std::size_t slots = 0;
    std::uint64_t succeeded = 0;
    std::uint64_t failed = 0;
    /// Quick failures in a row, and the latest job among them.
    std::uint64_t streak = 0;
    std::uint64_t last_failed = 0;
    /// A later job has succeeded elsewhere, which earns a suspect one trial.
    bool outdone = false;
    unsigned trials = 0;
    /// When a suspect gets a job even so, in case the others' jobs are long.
    Clock::time_point next_chance;
    Seconds pause{0};
    bool barred = false;

    [[nodiscard]] bool suspect() const { return streak >= 3; }
    [[nodiscard]] bool sound() const { return slots > 0 && !barred && !suspect(); }
  };

  [[nodiscard]] bool beyond_chance(const Host& host) const;

  std::vector<Slot> slots_;
  std::vector<std::size_t> host_of_;
  std::vector<Host> hosts_;
};

}  // namespace drover::cli
