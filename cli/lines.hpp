#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cli/feed.hpp"

namespace drover::cli {

inline constexpr std::size_t longest_line = 1 << 20;

/// Reads the lines of a file or a pipe as they are needed, whatever system saved them.
class Lines {
 public:
  /// With `null`, lines end with a NUL byte and are taken exactly as they are.
  Lines(std::shared_ptr<Feed> feed, Pass pass, bool null);

  /// The line has no line end, and is valid until the next call.
  Read next(std::string_view& line);
  void rewind();

  [[nodiscard]] const std::string& name() const { return feed_->name(); }
  /// The number of the last line read, from 1.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  /// Becomes readable when `waiting` is over.
  [[nodiscard]] int fd() const { return feed_->fd(); }

 private:
  std::size_t find_end();
  std::string_view take(std::size_t end);

  std::shared_ptr<Feed> feed_;
  Pass pass_;
  bool null_;
  std::string buffer_;
  std::size_t start_ = 0;
  bool at_end_ = false;
  std::optional<char> terminator_;
  std::uint64_t number_ = 0;
};

}  // namespace drover::cli
