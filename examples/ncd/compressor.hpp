#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

namespace ncd {

/// Measures sizes under `bzip2 -9`.
///
/// bzip2 asks for 7.6 MB at every start. A Compressor keeps that memory between calls, because fresh
/// pages must be faulted in, and the threads of one process queue for that.
class Compressor {
 public:
  /// bzip2 compresses blocks of this size separately, so it sees no likeness across a greater distance.
  static constexpr std::size_t block_bytes = 900'000;

  /// The compressed size of `first` followed by `second`. Each must be under 4 GiB.
  std::size_t size_of(std::string_view first, std::string_view second = {});

 private:
  struct Release {
    void operator()(void* memory) const noexcept { ::operator delete(memory); }
  };
  struct Allocation {
    std::unique_ptr<void, Release> memory;
    std::size_t size = 0;
  };

  void* allocate(std::size_t size) noexcept;

  std::vector<Allocation> allocations_;
  std::size_t lent_ = 0;
};

}  // namespace ncd
