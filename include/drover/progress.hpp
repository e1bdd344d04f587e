#pragma once

#include <cstdint>
#include <memory>
#include <optional>

namespace drover {

enum class ProgressStyle : std::uint8_t {
  none,
  bar,           ///< On the terminal's last row, which the program's own output never reaches.
  lines,         ///< Plain lines, at widening intervals.
  parallel_bar,  ///< As GNU Parallel's `--bar`.
  parallel_eta,  ///< As GNU Parallel's `--eta`.
};

/// The style for a setting such as `Config::progress`: `bar` if standard error is a terminal that can show
/// one and the setting is not false, else `lines` if the setting is true, else `none`.
[[nodiscard]] ProgressStyle progress_style(std::optional<bool> setting);

struct Progress {
  std::uint64_t done = 0;  ///< Ended well.
  std::uint64_t running = 0;
  std::uint64_t failed = 0;              ///< Ended badly, for good. Not counted in `done`.
  std::optional<std::uint64_t> total{};  ///< Of all tasks, ended or not, if it is known. It may grow.
};

/// Shows progress on standard error. `bar` and `lines` stay silent for the first second. One thread at a time
/// may use it. It does not wait for a stream that is full, and ignores one that is broken.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(ProgressStyle style);
  ProgressDisplay(ProgressDisplay&&) noexcept;
  ProgressDisplay& operator=(ProgressDisplay&&) = delete;
  /// Finishes.
  ~ProgressDisplay();

  /// Call it about ten times a second, and once more before `finish`.
  void update(const Progress& progress);
  /// Makes way for the caller's own output. Only GNU Parallel's styles need it, and only where they get no
  /// row of their own; otherwise it does nothing.
  void clear();
  /// Gives the terminal back. `bar` leaves nothing behind, and the others leave their last state.
  void finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace drover
