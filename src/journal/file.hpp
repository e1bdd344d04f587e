#pragma once

#include <drover/detail/bytes.hpp>

#include <cstdint>
#include <filesystem>
#include <span>

namespace drover::detail::journal {

/// An open file. Whatever fails throws `std::system_error`.
class File {
 public:
  /// `flags` are those of `open`.
  File(const std::filesystem::path& path, int flags);
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&&) = delete;
  ~File();

  [[nodiscard]] std::uint64_t size() const;
  /// Its present contents, which are read as they are used.
  [[nodiscard]] Bytes map() const;
  void write(std::span<const std::byte> bytes) const;
  void rewind() const;
  void truncate(std::uint64_t size) const;
  /// Returns when all that was written is on the disk, and visible to other hosts.
  void sync() const;

 private:
  int descriptor_;
};

}  // namespace drover::detail::journal
