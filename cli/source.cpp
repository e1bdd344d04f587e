#include "cli/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <drover/error.hpp>
#include <utility>

#include "cli/text.hpp"

namespace drover::cli {

Source::Source(const SourceOptions& source, const InputOptions& input, std::optional<Lines> lines)
    : source_(source),
      input_(input),
      split_(make_splitter(input.separator, input.csv)),
      lines_(std::move(lines)) {}

Read Source::advance() {
  Read read = read_row();
  if (read == Read::item && input_.header && !past_header_) {
    past_header_ = true;
    header_ = row_;
    // A spreadsheet may save unnamed, empty columns at the right.
    while (header_.size() > 1 && header_.back().empty()) header_.pop_back();
    read = read_row();
  }
  if (read != Read::item) return read;
  if (input_.header) {
    while (row_.size() > header_.size() && row_.back().empty()) row_.pop_back();
    if (row_.size() != header_.size()) {
      throw Error(fmt::format(
          "{} has {}, but the header has {} ({}); correct the row, or give the separator "
          "with --colsep",
          where(), counted(row_.size(), "column"), header_.size(), abridged(join(header_, ", "))));
    }
  }
  if (!std::exchange(any_, true)) width_ = row_.size();
  return read;
}

Read Source::read_row() {
  while (true) {
    std::string_view line;
    const Read read = read_line(line);
    if (!open_row_.empty() && (read == Read::end || open_row_.size() > longest_line)) {
      throw Error(fmt::format("{} opens a quoted field that is never closed", where()));
    }
    if (read != Read::item) return read;

    const bool may_skip = lines_ && !input_.null;
    if (open_row_.empty()) {
      if (may_skip && trimmed(line).empty()) continue;
      first_line_ = lines_ ? lines_->number() : next_word_;
    } else {
      open_row_.append("\n").append(line);
      if (!has(line, '"')) continue;
      line = open_row_;
    }
    row_.clear();
    if (!split_(line, row_)) {
      if (open_row_.empty()) open_row_ = line;
      continue;
    }
    open_row_.clear();
    // This is how a spreadsheet saves an empty row.
    if (!may_skip || !std::ranges::all_of(row_, &std::string::empty)) return Read::item;
  }
}

Read Source::read_line(std::string_view& line) {
  if (lines_) return lines_->next(line);
  if (next_word_ == source_.words.size()) return Read::end;
  line = source_.words[next_word_++];
  return Read::item;
}

void Source::rewind() {
  if (lines_) lines_->rewind();
  next_word_ = 0;
  open_row_.clear();
  past_header_ = false;
  any_ = false;
}

std::string Source::where() const {
  if (lines_) return fmt::format("line {} of {}", first_line_, lines_->name());
  return fmt::format("argument {} after :::", first_line_);
}

}  // namespace drover::cli
