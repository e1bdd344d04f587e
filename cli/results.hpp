#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "cli/columns.hpp"

namespace drover::cli {

/// A job's files under --results. None is kept open, so they cost no descriptors.
class ResultFiles {
 public:
  /// A name that ends in a slash is a folder for `stdout`, `stderr` and `seq`. Any other is the file for
  /// standard output, with NAME.err and NAME.seq beside it.
  ResultFiles(const std::string& name, std::uint64_t number);

  /// Makes the files, empty.
  void create() const;
  /// `stream` is 0 for standard output and 1 for standard error.
  void append(std::size_t stream, std::string_view bytes) const;

 private:
  std::array<std::string, 3> paths_;
  std::uint64_t number_;
};

/// ROOT/NAME/VALUE/NAME/VALUE/. Without `names`, the values are numbered from 1 to `columns`, and again.
std::string result_folder(const std::string& root, const Fields& names, const Fields& values,
                          std::size_t columns);

}  // namespace drover::cli
