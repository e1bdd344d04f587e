#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cli/spool.hpp"
#include "cli/system.hpp"

namespace drover::cli {

/// What a read gave. Nothing that reads input ever blocks: it says `waiting`, and is called again.
enum class Read : std::uint8_t { item, waiting, end };

inline constexpr std::size_t longest_line = 1 << 20;

/// Reads the lines of a file or a pipe as they are needed, whatever system saved them.
class Lines {
 public:
  /// "-" is standard input. With `null`, lines end with a NUL byte and are taken exactly as they are.
  /// A pipe can be rewound only if it is given a spool.
  Lines(const std::string& path, bool null, Spool* spool);

  /// The line has no line end, and is valid until the next call.
  Read next(std::string_view& line);
  void rewind();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// The number of the last line read, from 1.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  /// Becomes readable when `waiting` is over.
  [[nodiscard]] int fd() const { return fd_; }

 private:
  Read fill();
  Read read_more();
  std::size_t find_end();
  std::string_view take(std::size_t end);

  std::string name_;
  Fd file_;
  int fd_ = 0;
  bool null_;
  /// Where a regular file began; negative for a pipe.
  std::int64_t origin_ = -1;
  /// What a pipe has given so far, and how much of it has been read since the last rewind.
  std::optional<Held> copy_;
  std::size_t replayed_ = 0;
  bool replaying_ = false;
  bool drained_ = false;

  std::string buffer_;
  std::size_t start_ = 0;
  bool at_end_ = false;
  std::optional<char> terminator_;
  std::uint64_t number_ = 0;
};

}  // namespace drover::cli
