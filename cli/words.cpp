#include "cli/words.hpp"

#include <utility>

#include "cli/quoting.hpp"
#include "cli/text.hpp"

namespace drover::cli {
namespace {

/// Bash's own commands, some of which have a program of the same name that behaves otherwise.
bool is_builtin(const std::string& word) {
  constexpr std::string_view builtins =
      " . : alias bg bind break builtin caller case cd command compgen complete compopt continue coproc "
      "declare dirs disown do done echo elif else enable esac eval exec exit export fc fg fi for function "
      "getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read "
      "readarray readonly return select set shift shopt source suspend test then time times trap type "
      "typeset ulimit umask unalias unset until wait while ";
  return builtins.find(' ' + word + ' ') != std::string_view::npos;
}

}  // namespace

std::vector<std::string> simple_words(std::string_view command) {
  std::vector<std::string> words;
  bool within_word = false;
  for (std::size_t at = 0; at < command.size(); ++at) {
    const char c = command[at];
    if (c == ' ' || c == '\t') {
      within_word = false;
      continue;
    }
    if (!std::exchange(within_word, true)) words.emplace_back();
    if (c == '\'' || c == '"') {
      const std::size_t close = command.find_first_of(c == '"' ? "\"$`\\" : "'", at + 1);
      if (close == std::string_view::npos || command[close] != c) return {};
      words.back() += command.substr(at + 1, close - at - 1);
      at = close;
    } else if (is_plain(c) || (words.size() > 1 && has("=,:@%", c))) {
      words.back() += c;
    } else {
      return {};
    }
  }
  if (!words.empty() && (words[0].empty() || is_builtin(words[0]))) words.clear();
  return words;
}

}  // namespace drover::cli
