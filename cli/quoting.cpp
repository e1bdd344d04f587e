#include "cli/quoting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <drover/error.hpp>

#include "cli/text.hpp"

namespace drover::cli {
namespace {

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (has(special, c)) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string replaced(std::string_view text, char old, std::string_view replacement) {
  std::string result;
  for (const char& c : text) result += c == old ? replacement : std::string_view(&c, 1);
  return result;
}

std::string within_single_quotes(std::string_view text) { return replaced(text, '\'', R"('"'"')"); }

[[noreturn]] void refuse_argument(std::string_view text, std::string_view place) {
  throw Error(
      fmt::format("the argument '{}' cannot be passed safely {}; assign it first, as in "
                  "`a={{}}; ... $a ...`",
                  abridged(text), place));
}

std::string quote_once(std::string_view text, Context::Kind kind) {
  using Kind = Context::Kind;
  switch (kind) {
    case Kind::bare:
      return shell_word(text);
    case Kind::single_quotes:
      return within_single_quotes(text);
    case Kind::double_quotes:
      return with_backslashes(text, "\\\"$`");
    case Kind::dollar_quotes:
      return with_backslashes(text, "\\'");
    case Kind::quoted_expansion:
      if (std::ranges::all_of(text, is_plain)) return std::string(text);
      return '"' + with_backslashes(text, "\\\"$`") + '"';
    case Kind::comment:
      return replaced(shell_word(text), '\n', " ");
    case Kind::here_document:
      return with_backslashes(text, "\\$`");
    case Kind::quoted_here_document:
      break;
    case Kind::unquotable:
      if (!std::ranges::all_of(text, is_plain)) refuse_argument(text, "in arithmetic or in nested backticks");
      break;
  }
  return std::string(text);
}

}  // namespace

bool is_plain(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || has("-_.+/", c);
}

std::string shell_word(std::string_view text) {
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = '\'' + within_single_quotes(text) + '\'';
  // Spelled as GNU Parallel does, so that its joblogs can be resumed.
  if (text.ends_with('\'')) word.resize(word.size() - 2);
  if (text.starts_with('\'')) word.erase(0, 2);
  return word;
}

std::string quote(std::string_view text, Context context) {
  if (context.in_here_document && has(text, '\n')) refuse_argument(text, "in a here-document");
  std::string quoted = quote_once(text, context.kind);
  if (context.after_backslash) quoted.insert(0, "\\");
  // Both expand to nothing, but only in these places do quotes end a name.
  const bool takes_quotes =
      context.kind == Context::Kind::bare || context.kind == Context::Kind::double_quotes;
  if (context.after_variable) quoted.insert(0, takes_quotes ? "\"\"" : "${0+}");
  return context.in_backticks ? with_backslashes(quoted, "\\$`") : quoted;
}

}  // namespace drover::cli
