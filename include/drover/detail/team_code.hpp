#pragma once

// The typed half of a team's calls: values to bytes and back, and the loop of an element-wise reduction.

#include <drover/detail/value.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace drover::detail {

class TeamMember;

template <class T>
concept RawElement = is_flat<T> || (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>);

/// Such a vector travels as its elements' own bytes.
template <class T>
inline constexpr bool is_number_vector = false;
template <RawElement E>
inline constexpr bool is_number_vector<std::vector<E>> = true;

template <class T>
inline constexpr bool is_number_array = false;
template <RawElement E, std::size_t count>
inline constexpr bool is_number_array<std::array<E, count>> = true;

template <class Op, class T>
concept Combines = std::is_invocable_r_v<T, Op&, T, T>;

template <class Op, class T>
concept CombinesElements = (is_number_vector<T> || is_number_array<T>)&&Combines<Op, typename T::value_type>;

/// The bytes of a value. A temporary vector of numbers is taken over, not copied.
template <class T>
Bytes pack(T&& value) {
  using Plain = Stored<T>;
  if constexpr (is_number_vector<T>) {
    auto owner = std::make_shared<const Plain>(std::forward<T>(value));
    const std::span<const std::byte> bytes = std::as_bytes(std::span(*owner));
    return {std::move(owner), bytes};
  } else if constexpr (is_number_vector<Plain>) {
    return Bytes::copy_of(std::as_bytes(std::span(value)));
  } else {
    Writer out;
    detail::encode<Plain>(out, value);
    return Bytes(std::move(out));
  }
}

template <class T>
T unpack(const Bytes& bytes, ValueTable* values) {
  Reader in(bytes.span(), values);
  if constexpr (is_number_vector<T>) {
    using Entry = typename T::value_type;
    const std::size_t count = bytes.size() / sizeof(Entry);
    // Copying from the elements spares filling the vector with zeros first.
    if (reinterpret_cast<std::uintptr_t>(bytes.span().data()) % alignof(Entry) == 0) {
      const auto* first = reinterpret_cast<const Entry*>(bytes.span().data());
      return T(first, first + count);
    }
    T elements(count);
    in.read(elements.data(), count * sizeof(Entry));
    return elements;
  } else {
    return detail::decode<T>(in);
  }
}

/// Numbers that are reduced where they are.
struct Elements {
  std::shared_ptr<const void> owner;
  std::span<std::byte> bytes;
  std::size_t element_size;
  void* op;
  /// Sets `out[i] = op(left[i], right[i])`. `out` may be `left`.
  void (*combine)(void* op, std::span<std::byte> out, const std::byte* left, const std::byte* right);
};

template <class Entry, class Op>
void combine_elements(void* op, std::span<std::byte> out, const std::byte* left, const std::byte* right) {
  for (std::size_t at = 0; at < out.size(); at += sizeof(Entry)) {
    Entry a;
    Entry b;
    std::memcpy(&a, left + at, sizeof(Entry));
    std::memcpy(&b, right + at, sizeof(Entry));
    const auto result = static_cast<Entry>(std::invoke(*static_cast<Op*>(op), std::move(a), std::move(b)));
    std::memcpy(out.data() + at, &result, sizeof(Entry));
  }
}

}  // namespace drover::detail
