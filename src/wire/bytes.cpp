#include <drover/detail/bytes.hpp>
#include <drover/error.hpp>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <new>
#include <string>

namespace drover::detail {

void Buffer::grow(std::size_t count) {
  constexpr std::size_t smallest = 240;
  if (count > std::numeric_limits<std::size_t>::max() / 2 - size_) throw std::bad_alloc();
  const std::size_t capacity = std::max({size_ + count, capacity_ * 2, smallest});
  // realloc moves a large block by remapping its pages, where new and delete would copy it.
  void* data = std::realloc(data_, capacity);
  if (data == nullptr) throw std::bad_alloc();
  data_ = static_cast<std::byte*>(data);
  capacity_ = capacity;
}

void Buffer::release() noexcept { std::free(data_); }

Bytes::Bytes(Buffer&& buffer) {
  if (buffer.empty()) return;
  auto owner = std::make_shared<Buffer>(std::move(buffer));
  bytes_ = owner->span();
  owner_ = std::move(owner);
}

Bytes Bytes::copy_of(std::span<const std::byte> bytes) {
  if (bytes.empty()) return {};
  auto owner = std::make_shared_for_overwrite<std::byte[]>(bytes.size());
  std::memcpy(owner.get(), bytes.data(), bytes.size());
  const std::span<const std::byte> copy(owner.get(), bytes.size());
  return {std::move(owner), copy};
}

void throw_garbled(const char* what) {
  throw Error(std::string("a message is truncated or garbled: ") + what +
              ". If a type has its own save and load, check that they handle the same fields in the same "
              "order.");
}

}  // namespace drover::detail
