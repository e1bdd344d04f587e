#pragma once

#include <filesystem>

#include "array/core.hpp"
#include "array/memory.hpp"
#include "array/npy_header.hpp"

namespace drover::detail {

/// A `.npy` that is being loaded. Its first axis counts the chunks, and the others make up a chunk.
class NpyFile {
 public:
  /// Throws unless the file is whole and holds this type.
  NpyFile(std::filesystem::path path, ElementType element);

  [[nodiscard]] std::uint64_t chunks() const noexcept { return shape_.chunks; }
  [[nodiscard]] std::uint64_t chunk_size() const noexcept { return shape_.chunk_size; }
  /// Puts every chunk.
  void copy_to(ArrayCore& array) const;

 private:
  void read_header(std::uint64_t file_size);
  void check_contents(std::uint64_t file_size, ElementType element);
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;
  void read_fortran(std::uint64_t first, std::uint64_t count, std::byte* block) const;
  void read_block(std::uint64_t first, std::uint64_t count, std::span<std::byte> block) const;
  [[noreturn]] void refuse(std::string_view reason) const;

  std::filesystem::path path_;
  OpenFile file_;
  NpyHeader header_;
  ArrayShape shape_;
  std::uint64_t start_ = 0;  ///< Of the elements.
};

}  // namespace drover::detail
