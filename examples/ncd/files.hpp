#pragma once

#include <cstddef>
#include <filesystem>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace ncd {

struct File {
  std::string name;
  std::string contents;
};

/// Reads the given files and all those below the given folders, and sorts them by name. What it leaves
/// out is written to `notes`. Throws if it finds none or more than `limit`, or cannot read one.
std::vector<File> read_files(const std::vector<std::filesystem::path>& paths, std::size_t limit,
                             std::ostream& notes);

/// The bytes of one file or pipe. Throws if it cannot be read or exceeds `max_file_bytes`.
std::string read_file(const std::filesystem::path& path);

/// `text` with its control characters written as `\t`, `\n`, `\r` or `\x1b`, so that it fits on one line.
std::string printable(std::string_view text);

}  // namespace ncd
