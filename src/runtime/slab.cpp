#include "runtime/slab.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) static_cast<void>(size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) static_cast<void>(size)
#endif

namespace drover::detail {

Slab::~Slab() {
  for (void* chunk : chunks_) std::free(chunk);
}

void Slab::grow() {
  constexpr std::size_t first_chunk = std::size_t{16} << 10U;
  constexpr std::size_t doublings = 6;
  const std::size_t size = first_chunk << std::min(chunks_.size(), doublings);
  void*& chunk = chunks_.emplace_back();
  chunk = std::malloc(size);
  if (chunk == nullptr) throw std::bad_alloc();
  next_ = static_cast<std::byte*>(chunk);
  left_ = size;
}

void* Slab::take(std::size_t size) {
  if (free_ == nullptr && returned_.load(std::memory_order_relaxed) != nullptr) {
    free_ = returned_.exchange(nullptr, std::memory_order_acquire);
  }
  if (free_ != nullptr) {
    ASAN_UNPOISON_MEMORY_REGION(free_, size);
    return std::exchange(free_, free_->next);
  }
  if (left_ < size) grow();
  left_ -= size;
  return std::exchange(next_, next_ + size);
}

void Slab::give_back(void* record, std::size_t size) noexcept {
  auto* entry = new (record) Free{returned_.load(std::memory_order_relaxed)};
  ASAN_POISON_MEMORY_REGION(entry + 1, size - sizeof(Free));
  while (!returned_.compare_exchange_weak(entry->next, entry, std::memory_order_release)) {
  }
}

}  // namespace drover::detail
