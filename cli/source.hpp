#pragma once

#include <optional>
#include <string>

#include "cli/columns.hpp"
#include "cli/lines.hpp"
#include "cli/options.hpp"

namespace drover::cli {

/// The rows of one source, without its header and its empty lines.
class Source {
 public:
  /// The options must outlive it. A source that is a file has `lines`.
  Source(const SourceOptions& source, const InputOptions& input, std::optional<Lines> lines);

  Read advance();
  void rewind();

  [[nodiscard]] const Fields& row() const { return row_; }
  /// Empty without --header.
  [[nodiscard]] const Fields& header() const { return header_; }
  /// Whether there has been a row since the last rewind.
  [[nodiscard]] bool any() const { return any_; }
  /// How many columns its first row has.
  [[nodiscard]] std::size_t width() const { return width_; }
  /// The current row's place, such as "line 3 of list.csv".
  [[nodiscard]] std::string where() const;
  [[nodiscard]] int fd() const { return lines_ ? lines_->fd() : -1; }

 private:
  Read read_row();
  Read read_line(std::string_view& line);

  const SourceOptions& source_;
  const InputOptions& input_;
  Splitter split_;
  std::optional<Lines> lines_;
  std::size_t next_word_ = 0;
  /// The lines so far of a row with a line end in a quoted field.
  std::string open_row_;
  std::uint64_t first_line_ = 0;
  Fields row_;
  Fields header_;
  std::size_t width_ = 0;
  bool past_header_ = false;
  bool any_ = false;
};

}  // namespace drover::cli
