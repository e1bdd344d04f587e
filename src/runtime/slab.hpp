#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

namespace drover::detail {

/// Memory for many records of one size, which `new` would spend a fifth of a submission on. What is given
/// back is reused, and freed with the slab.
class Slab {
 public:
  Slab() = default;
  Slab(const Slab&) = delete;
  Slab& operator=(const Slab&) = delete;
  ~Slab();

  /// One thread at a time, always with the same `size`.
  void* take(std::size_t size);
  /// From any thread.
  void give_back(void* record, std::size_t size) noexcept;

 private:
  struct Free {
    Free* next;
  };

  void grow();

  std::vector<void*> chunks_;
  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
  Free* free_ = nullptr;
  std::atomic<Free*> returned_ = nullptr;
};

}  // namespace drover::detail
