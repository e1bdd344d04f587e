#pragma once

// Helpers and sample types for the codec's tests and its fuzz target.

#include <drover/detail/codec.hpp>
#include <drover/error.hpp>

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

namespace samples {

using ByteVector = std::vector<std::byte>;

template <class T>
ByteVector bytes_of(const T& value) {
  drover::detail::Writer writer;
  drover::detail::encode(writer, value);
  return {writer.data(), writer.data() + writer.size()};
}

/// Decodes all of `bytes`.
template <class T>
T from_bytes(std::span<const std::byte> bytes) {
  drover::detail::Reader reader(bytes);
  T value = drover::detail::decode<T>(reader);
  if (reader.remaining() != 0) drover::detail::throw_garbled("bytes are left over");
  return value;
}

template <class T>
T round_trip(const T& value) {
  return from_bytes<T>(bytes_of(value));
}

template <class T>
bool is_rejected(std::span<const std::byte> bytes) {
  try {
    from_bytes<T>(bytes);
    return false;
  } catch (const drover::Error&) {
    return true;
  }
}

/// Whether any bytes at all are either rejected, or give a value that travels unchanged from then on.
template <class T>
bool is_rejected_or_sound(std::span<const std::byte> bytes) {
  if (is_rejected<T>(bytes)) return true;
  const ByteVector again = bytes_of(from_bytes<T>(bytes));
  return bytes_of(from_bytes<T>(again)) == again;
}

/// Whether every shorter prefix of the value's bytes is rejected, and every changed byte is survived.
template <class T>
bool withstands_damage(const T& value) {
  const ByteVector bytes = bytes_of(value);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (!is_rejected<T>(ByteVector(bytes.data(), bytes.data() + i))) return false;
    for (const std::byte flip : {std::byte{0x01}, std::byte{0xff}}) {
      ByteVector changed = bytes;
      changed[i] ^= flip;
      if (!is_rejected_or_sound<T>(changed)) return false;
    }
  }
  return true;
}

struct Point {
  std::int32_t x;
  std::int32_t y;
  bool operator==(const Point&) const = default;
};

struct Tree {
  std::string label;
  std::vector<Tree> children;
  bool operator==(const Tree&) const = default;
};

struct Record {
  bool flag;
  std::optional<std::string> name;
  std::variant<std::monostate, int, std::string> choice;
  std::vector<Point> points;
  std::vector<bool> bits;
  std::map<std::string, std::list<short>> lists;
  std::unordered_map<int, std::string> names;
  std::set<std::pair<char, bool>> pairs;
  std::deque<std::tuple<>> nothings;
  std::array<std::u16string, 2> texts;
  std::bitset<11> mask;
  Tree tree;
  bool operator==(const Record&) const = default;
};

}  // namespace samples
