#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace drover::detail {

/// Owns a file descriptor.
class OpenFile {
 public:
  explicit OpenFile(int number) noexcept : number_(number) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  /// Negative if it could not be opened.
  [[nodiscard]] int number() const noexcept { return number_; }

 private:
  int number_;
};

/// How another process of the same host finds some memory.
struct MemoryName {
  std::int32_t pid = 0;  ///< 0 if the memory is private.
  std::int32_t descriptor = 0;
  std::uint64_t token = 0;  ///< Tells it from whatever else has those two numbers, on any host.
};

/// Memory that has no name in any file system, so that it goes with its last process, however that ends.
struct Memory {
  std::shared_ptr<std::byte> bytes{};
  MemoryName name{};

  /// Zeroed, with every page present, so that no later access can fail. Throws if the host has too little.
  /// It is private unless `shareable`, and also if the process's limits leave no other way.
  static Memory allocate(std::size_t size, bool shareable);
  /// Maps another process's memory. `bytes` is null if that cannot be done.
  static Memory attach(const MemoryName& name, std::size_t size);
};

/// Throws unless this host can still provide so many bytes.
void check_free_memory(std::size_t size);

std::uint64_t random_token();

}  // namespace drover::detail
