#include "array/core.hpp"

#include <drover/error.hpp>

#include <fmt/core.h>

#include <atomic>
#include <cmath>
#include <utility>

namespace drover::detail {
namespace {

/// A negative number that became a size is shown as it was typed.
std::int64_t as_typed(std::uint64_t size) { return static_cast<std::int64_t>(size); }

void check_transfer(const ArrayCore& array, const Transfer& transfer, std::size_t count) {
  const ArrayShape& shape = array.shape();
  array.check_chunk(transfer.chunk);
  if (count != shape.chunk_size) {
    throw Error(fmt::format(
        "a span of {} elements was given for chunk {} of {}, whose chunks have {}. Pass a whole chunk.",
        count, transfer.chunk, array.name(), shape.chunk_size));
  }
  if (shape.element.kind == 'c' && (transfer.verb == Verb::min || transfer.verb == Verb::max)) {
    throw Error(fmt::format("{} holds complex numbers, which have no minimum or maximum. Use Op::sum.",
                            array.name()));
  }
}

template <class T, class Function>
void combine_each(std::byte* target, const std::byte* source, std::size_t count, Function function) {
  auto* values = reinterpret_cast<T*>(target);
  for (std::size_t i = 0; i < count; ++i) {
    T given;
    std::memcpy(&given, source + i * sizeof(T), sizeof(T));
    values[i] = function(values[i], given);
  }
}

template <class T>
T wrapping_sum(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  } else {
    return a + b;
  }
}

/// Does nothing, and returns false, unless `T` has this size.
template <class T>
bool combine_as(std::size_t size, Verb verb, std::byte* target, const std::byte* source, std::size_t count) {
  if (size != sizeof(T)) return false;
  if (verb == Verb::sum) {
    combine_each<T>(target, source, count, [](T a, T b) { return wrapping_sum(a, b); });
  } else if (verb == Verb::min) {
    combine_each<T>(target, source, count, [](T a, T b) { return b < a || std::isnan(b) ? b : a; });
  } else {
    combine_each<T>(target, source, count, [](T a, T b) { return b > a || std::isnan(b) ? b : a; });
  }
  return true;
}

template <class... T>
void combine_as_one_of(std::size_t size, Verb verb, std::byte* target, const std::byte* source,
                       std::size_t bytes) {
  static_cast<void>((combine_as<T>(size, verb, target, source, bytes / size) || ...));
}

}  // namespace

void combine(const ArrayShape& shape, Verb verb, std::byte* target, const std::byte* source) {
  const auto [kind, size] = shape.element;
  const std::size_t bytes = shape.chunk_bytes();
  if (kind == 'b') {
    combine_as_one_of<bool>(size, verb, target, source, bytes);
  } else if (kind == 'i') {
    combine_as_one_of<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(size, verb, target, source,
                                                                             bytes);
  } else if (kind == 'u') {
    combine_as_one_of<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(size, verb, target, source,
                                                                                 bytes);
  } else {
    combine_as_one_of<float, double, long double>(kind == 'c' ? size / 2 : size, verb, target, source, bytes);
  }
}

std::uint64_t thread_number() noexcept {
  static std::atomic<std::uint64_t> last = 0;
  thread_local const std::uint64_t mine = ++last;
  return mine;
}

void check_shape(const ArrayShape& shape) {
  // Far enough below 2^63 that nothing which is added to a size can overflow.
  constexpr std::uint64_t most_bytes = std::uint64_t{1} << 62U;
  if (shape.chunk_size > most_bytes / shape.element.size ||
      shape.chunks > most_bytes / (shape.chunk_bytes() + 1)) {
    throw Error(fmt::format(
        "an array of {} chunks of {} elements is too large: its size in bytes overflows. Check both numbers.",
        as_typed(shape.chunks), as_typed(shape.chunk_size)));
  }
}

void ArrayCore::check_chunk(std::uint64_t chunk) const {
  if (chunk < shape_.chunks) return;
  throw Error(fmt::format("chunk {} is out of range: {} has {} chunks, numbered from 0.", as_typed(chunk),
                          name_, shape_.chunks));
}

void ArrayCore::start(const Transfer& transfer) {
  if (transfer.verb == Verb::put) return perform({&transfer, 1});
  const std::scoped_lock lock(gets_mutex_);
  gets_[thread_number()].push_back(transfer);
}

void ArrayCore::flush() {
  std::unique_lock lock(gets_mutex_);
  const auto own = gets_.extract(thread_number());
  lock.unlock();
  perform(own ? std::span(own.mapped()) : std::span<const Transfer>());
}

void ArrayCore::flush_all_threads() {
  // Held throughout, so that no thread's own flush returns while its gets are under way here.
  const std::scoped_lock lock(gets_mutex_);
  std::vector<Transfer> all;
  for (const auto& [thread, gets] : std::exchange(gets_, {})) all.insert(all.end(), gets.begin(), gets.end());
  perform(all);
}

void ArrayCore::forget_gets() {
  const std::scoped_lock lock(gets_mutex_);
  gets_.erase(thread_number());
}

const ArrayShape& shape_of(const ArrayCore& array) { return array.shape(); }

void transfer_now(ArrayCore& array, const Transfer& transfer, std::size_t count) {
  check_transfer(array, transfer, count);
  array.perform({&transfer, 1});
}

void transfer_later(ArrayCore& array, const Transfer& transfer, std::size_t count) {
  check_transfer(array, transfer, count);
  array.start(transfer);
}

void flush_array(ArrayCore& array) { array.flush(); }

void forget_gets(ArrayCore& array) noexcept {
  try {
    array.forget_gets();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its pool has ended, so no flush can follow.
  }
}

std::span<std::byte> view_of(ArrayCore& array) { return array.view(); }

}  // namespace drover::detail
