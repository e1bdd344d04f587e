#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace drover::cli {

/// The number, if the whole text is one.
template <class T, class... Base>
std::optional<T> to_number(std::string_view text, Base... base) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base...);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

inline bool has(std::string_view text, char c) { return text.find(c) != std::string_view::npos; }

std::string_view trimmed(std::string_view text);

std::vector<std::string_view> split(std::string_view text, std::string_view separator);

std::string join(std::span<const std::string> words, std::string_view separator);

/// "1 job", "2 jobs".
std::string counted(std::uint64_t count, std::string_view noun);

/// The text cut to one short line that cannot steer a terminal.
std::string abridged(std::string_view text);

}  // namespace drover::cli
