#include "cli/pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <drover/error.hpp>

#include "cli/scanner.hpp"
#include "cli/text.hpp"

namespace drover::cli {
namespace {

/// Refuses what starts `text` if it can only have been meant as a replacement string.
void refuse_unknown(std::string_view text, const Fields& names, Context context) {
  if (text.starts_with("{=") && text.find("=}", 2) != std::string_view::npos) {
    throw Error("Perl expressions, {= ... =}, are not supported; use the shell's ${name%...} or sed");
  }
  const std::size_t close = text.find('}');
  if (names.empty() || close == std::string_view::npos || context.kind == Context::Kind::single_quotes)
    return;
  const std::string_view name = text.substr(1, close - 1);
  if (std::ranges::all_of(name, is_plain) && name.find("..") == std::string_view::npos) {
    throw Error(
        fmt::format("the command has {{{}}}, but the header has {}: {}. Correct the name, or give "
                    "the separator with --colsep",
                    name, counted(names.size(), "column"), abridged(join(names, " | "))));
  }
}

}  // namespace

std::optional<Pattern::Piece> Pattern::replacement(std::string_view text, const Fields& names) {
  const std::size_t close = text.starts_with('{') ? text.find('}') : std::string_view::npos;
  if (close == std::string_view::npos) return std::nullopt;
  const std::string_view inner = text.substr(1, close - 1);
  const auto piece = [&](Part part, int column) {
    return Piece{part, std::string(text.substr(0, close + 1)), column, std::nullopt};
  };
  if (inner == "#") return piece(Part::number, 0);
  if (inner == "%") return piece(Part::slot, 0);
  constexpr std::pair<std::string_view, Part> suffixes[] = {
      {"", Part::whole}, {"//", Part::folder}, {"/.", Part::base_stem}, {"/", Part::base}, {".", Part::stem}};
  for (const auto& [suffix, part] : suffixes) {
    if (!inner.ends_with(suffix)) continue;
    const std::string_view name = inner.substr(0, inner.size() - suffix.size());
    if (name.empty()) return piece(part, 0);
    if (const auto named = std::ranges::find(names, name); named != names.end()) {
      if (std::ranges::count(names, name) > 1) {
        throw Error(
            fmt::format("the header has several columns named {}; rename one, or use its number", name));
      }
      return piece(part, static_cast<int>(named - names.begin()) + 1);
    }
    if (const auto column = to_number<short>(name)) return piece(part, *column);
  }
  return std::nullopt;
}

Pattern Pattern::command(const std::string& text, const Fields& names, bool each) {
  if (text.empty()) return path("{}", names);
  Pattern pattern;
  Scanner scanner(text);
  auto word_began = std::pair(scanner.depth(), scanner.context());
  const auto end_word = [&](const decltype(word_began)& now) {
    Word& word = pattern.words_.back();
    word.repeats = each && now == word_began && std::ranges::any_of(word.pieces, [](const Piece& piece) {
                     return piece.part >= Part::whole && piece.column == 0;
                   });
    pattern.words_.emplace_back();
  };

  while (!scanner.rest().empty()) {
    const std::string_view rest = scanner.rest();
    const auto here = std::pair(scanner.depth(), scanner.context());
    if (auto piece = replacement(rest, names)) {
      scanner.skip(piece->text.size());
      // A replacement string that is the whole first word is the command to run.
      const bool is_code =
          rest.size() == text.size() && (scanner.rest().empty() || has(" \t\n;|&", scanner.rest()[0]));
      if (!is_code) piece->context = here.second;
      pattern.words_.back().pieces.push_back(std::move(*piece));
      continue;
    }
    if (rest[0] == '{') refuse_unknown(rest, names, here.second);
    const bool breaks =
        has(" \t\n", rest[0]) || (here.second.kind == Context::Kind::bare && has(";&|<>()`", rest[0]));
    if (breaks) end_word(here);
    pattern.add_text(scanner.step());
    if (breaks) {
      pattern.words_.emplace_back();
      word_began = {scanner.depth(), scanner.context()};
    }
  }
  end_word({scanner.depth(), scanner.context()});

  if (pattern.is_constant()) {
    pattern.add_text(" ");
    pattern.words_.back().pieces.push_back({Part::whole, "{}", 0, scanner.context()});
  }
  return pattern;
}

Pattern Pattern::path(std::string_view text, const Fields& names) {
  Pattern pattern;
  while (!text.empty()) {
    auto piece = replacement(text, names);
    const std::size_t length = piece ? piece->text.size() : 1;
    piece ? pattern.words_.back().pieces.push_back(std::move(*piece)) : pattern.add_text(text.substr(0, 1));
    text.remove_prefix(length);
  }
  return pattern;
}

void Pattern::add_text(std::string_view text) {
  auto& pieces = words_.back().pieces;
  if (pieces.empty() || pieces.back().part != Part::text) pieces.emplace_back();
  pieces.back().text += text;
}

std::string_view Pattern::part_of(std::string_view path, Part part) {
  constexpr std::size_t none = std::string_view::npos;
  if (part == Part::folder) {
    const std::size_t slash = path.rfind('/', path.find_last_not_of('/'));
    if (slash == none) return ".";
    const std::size_t last = path.find_last_not_of('/', slash);
    return last == none ? "/" : path.substr(0, last + 1);
  }
  if (part == Part::base || part == Part::base_stem) path.remove_prefix(path.rfind('/') + 1);
  if (part == Part::stem || part == Part::base_stem) {
    const std::size_t dot = path.find_last_of("./");
    if (dot != none && path[dot] == '.') path = path.substr(0, dot);
  }
  return path;
}

void Pattern::expand(const Piece& piece, const Values& values, const std::string* only, std::string& out) {
  const auto put = [&](std::string_view text) { out += piece.context ? quote(text, *piece.context) : text; };
  const auto count = static_cast<int>(values.fields.size());
  if (piece.part == Part::text) {
    out += piece.text;
  } else if (piece.part == Part::number || piece.part == Part::slot) {
    put(std::to_string(piece.part == Part::number ? values.number : values.slot));
  } else if (piece.column != 0) {
    const int index = piece.column > 0 ? piece.column - 1 : count + piece.column;
    if (index >= 0 && index < count) put(part_of(values.fields[static_cast<std::size_t>(index)], piece.part));
  } else if (only != nullptr) {
    put(part_of(*only, piece.part));
  } else {
    for (const std::string& field : values.fields) {
      if (&field != values.fields.data()) out += ' ';
      put(part_of(field, piece.part));
    }
  }
}

std::string Pattern::expand(const Values& values) const {
  std::string out;
  for (const Word& word : words_) {
    const std::size_t copies = word.repeats ? values.fields.size() : 0;
    for (std::size_t copy = 0; copy == 0 || copy < copies; ++copy) {
      if (copy > 0) out += ' ';
      for (const Piece& piece : word.pieces)
        expand(piece, values, copies > 0 ? &values.fields[copy] : nullptr, out);
    }
  }
  return out;
}

template <class Predicate>
bool Pattern::any_piece(Predicate predicate) const {
  return std::ranges::any_of(words_,
                             [&](const Word& word) { return std::ranges::any_of(word.pieces, predicate); });
}

bool Pattern::is_constant() const {
  return !any_piece([](const Piece& piece) { return piece.part != Part::text; });
}

bool Pattern::uses_number() const {
  return any_piece([](const Piece& piece) { return piece.part == Part::number; });
}

bool Pattern::uses_slot() const {
  return any_piece([](const Piece& piece) { return piece.part == Part::slot; });
}

std::size_t Pattern::columns() const {
  int most = 0;
  for (const Word& word : words_) {
    for (const Piece& piece : word.pieces) most = std::max(most, std::abs(piece.column));
  }
  return static_cast<std::size_t>(most);
}

}  // namespace drover::cli
