#include "cli/lines.hpp"

#include <fmt/core.h>

#include <drover/error.hpp>

#include "cli/text.hpp"

namespace drover::cli {

Lines::Lines(std::shared_ptr<Feed> feed, Pass pass, bool null)
    : feed_(std::move(feed)), pass_(pass), null_(null) {
  if (null) terminator_ = '\0';
}

Read Lines::next(std::string_view& line) {
  while (true) {
    const std::size_t end = find_end();
    if (std::min(end, buffer_.size()) - start_ > longest_line) {
      throw Error(fmt::format("line {} of {} is longer than 1 MiB; is it a list of arguments{}?", number_ + 1,
                              name(), null_ ? ", each ended by a NUL byte" : ""));
    }
    if (end != std::string::npos || (at_end_ && start_ < buffer_.size())) {
      line = take(std::min(end, buffer_.size()));
      return Read::item;
    }
    if (at_end_) return Read::end;
    buffer_.erase(0, std::exchange(start_, 0));
    const Read read = feed_->read(pass_, buffer_);
    if (read == Read::waiting) return read;
    at_end_ = read == Read::end;
  }
}

// The first line end decides between LF and a lone CR, so that a CR within a later line stays data.
std::size_t Lines::find_end() {
  if (!terminator_) {
    const std::size_t at = buffer_.find_first_of("\r\n", start_);
    if (at == std::string::npos) return at;
    const std::size_t after = buffer_.find_first_not_of('\r', at);
    if (after == std::string::npos && !at_end_) return after;
    terminator_ = after != std::string::npos && buffer_[after] == '\n' ? '\n' : '\r';
  }
  return buffer_.find(*terminator_, start_);
}

std::string_view Lines::take(std::size_t end) {
  std::string_view line = std::string_view(buffer_).substr(start_, end - start_);
  start_ = std::min(end + 1, buffer_.size());
  ++number_;
  if (null_) return line;
  if (number_ == 1 && (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff"))) {
    throw Error(fmt::format("{} is UTF-16; save it as UTF-8, or convert it with `iconv -f UTF-16`", name()));
  }
  if (has(line, '\0')) {
    throw Error(
        fmt::format("line {} of {} has a NUL byte; use -0 if that is what ends each argument, or "
                    "save the list as UTF-8 text",
                    number_, name()));
  }
  // On any line, because lists get joined with cat.
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

void Lines::rewind() {
  feed_->rewind(pass_);
  buffer_.clear();
  start_ = 0;
  at_end_ = false;
  number_ = 0;
}

}  // namespace drover::cli
