#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/columns.hpp"
#include "cli/quoting.hpp"

namespace drover::cli {

/// What the replacement strings stand for.
struct Values {
  const Fields& fields;
  std::uint64_t number;
  unsigned slot;
};

/// Text with replacement strings such as {}, {2/.} and {name} in it.
class Pattern {
 public:
  /// A shell command, in which arguments are quoted to suit the place. They are appended if it has no
  /// replacement string. With `each`, a word that has {} in it is repeated for each argument.
  static Pattern command(const std::string& text, const Fields& names, bool each);
  /// A file's name, in which arguments stand as they are.
  static Pattern path(std::string_view text, const Fields& names);

  [[nodiscard]] std::string expand(const Values& values) const;

  [[nodiscard]] bool is_constant() const;
  [[nodiscard]] bool uses_number() const;
  [[nodiscard]] bool uses_slot() const;
  /// The columns that a job must have.
  [[nodiscard]] std::size_t columns() const;

 private:
  enum class Part : std::uint8_t { text, number, slot, whole, stem, base, folder, base_stem };

  struct Piece {
    Part part = Part::text;
    /// The text, or the replacement string as it was written.
    std::string text;
    /// From 1, or from -1 at the end; 0 for all.
    int column = 0;
    /// None where the value is not quoted.
    std::optional<Context> context;
  };

  struct Word {
    std::vector<Piece> pieces;
    bool repeats = false;
  };

  static std::optional<Piece> replacement(std::string_view text, const Fields& names);
  static std::string_view part_of(std::string_view path, Part part);
  static void expand(const Piece& piece, const Values& values, const std::string* only, std::string& out);
  void add_text(std::string_view text);
  template <class Predicate>
  [[nodiscard]] bool any_piece(Predicate predicate) const;

  std::vector<Word> words_{1};
};

}  // namespace drover::cli
