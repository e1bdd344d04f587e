#include "cli/columns.hpp"

#include <fmt/core.h>
#include <regex.h>

#include <cctype>
#include <drover/error.hpp>
#include <memory>
#include <optional>

#include "cli/text.hpp"

namespace drover::cli {
namespace {

/// The separator's text, if it needs no regular expression.
std::optional<std::string> literal_separator(std::string_view pattern) {
  if (pattern.size() == 1) return std::string(pattern);
  std::string text;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    char c = pattern[at];
    if (c == '\\' && at + 1 < pattern.size()) {
      c = pattern[++at];
      if (c == 't') c = '\t';
      if (std::isalnum(static_cast<unsigned char>(c)) != 0) return std::nullopt;
    } else if (has("\\.[]{}()*+?|^$", c)) {
      return std::nullopt;
    }
    text += c;
  }
  return text;
}

/// People write separators as Perl's patterns, whose escapes POSIX spells otherwise.
std::string posix_pattern(std::string_view pattern) {
  std::string posix;
  bool in_brackets = false;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const char c = pattern[at];
    if (c != '\\' || at + 1 == pattern.size()) {
      if (c == '[' || c == ']') in_brackets = c == '[';
      posix += c;
    } else if (const char escaped = pattern[++at]; escaped == 't') {
      posix += '\t';
    } else if (escaped == 's' || escaped == 'd') {
      const std::string set = escaped == 's' ? "[:space:]" : "[:digit:]";
      posix += in_brackets ? set : '[' + set + ']';
    } else {
      posix += in_brackets ? std::string{escaped} : std::string{c, escaped};
    }
  }
  return posix;
}

class PatternSplitter {
 public:
  explicit PatternSplitter(const std::string& pattern) {
    auto compiled = std::make_unique<regex_t>();
    if (::regcomp(compiled.get(), posix_pattern(pattern).c_str(), REG_EXTENDED) != 0) {
      throw Error(
          fmt::format("--colsep '{}' is not a regular expression; put \\ before a character to "
                      "mean that character",
                      pattern));
    }
    regex_.reset(compiled.release(), [](regex_t* regex) {
      ::regfree(regex);
      delete regex;
    });
    if (::regexec(regex_.get(), "", 0, nullptr, 0) == 0) {
      throw Error(fmt::format("--colsep '{}' matches empty text; use + for *, and \\| for |", pattern));
    }
  }

  bool operator()(std::string_view line, Fields& fields) const {
    const std::string text(line);
    const char* rest = text.c_str();
    for (regmatch_t match{}; ::regexec(regex_.get(), rest, 1, &match, 0) == 0 && match.rm_eo > 0;) {
      fields.emplace_back(trimmed({rest, rest + match.rm_so}));
      rest += match.rm_eo;
    }
    fields.emplace_back(trimmed(rest));
    return true;
  }

 private:
  std::shared_ptr<regex_t> regex_;
};

/// Moves a quoted field from `line`, which starts after its opening quote, to `field`.
bool take_quoted(std::string_view& line, std::string& field) {
  while (true) {
    const std::size_t quote = line.find('"');
    if (quote == std::string_view::npos) return false;
    field += line.substr(0, quote);
    line.remove_prefix(quote + 1);
    if (!line.starts_with('"')) return true;
    field += '"';
    line.remove_prefix(1);
  }
}

bool split_csv(std::string_view line, std::string_view separator, Fields& fields) {
  while (true) {
    std::string& field = fields.emplace_back();
    while (line.starts_with(' ') && !line.starts_with(separator)) line.remove_prefix(1);
    if (line.starts_with('"')) {
      line.remove_prefix(1);
      if (!take_quoted(line, field)) return false;
    }
    const std::size_t end = line.find(separator);
    field += trimmed(line.substr(0, end));
    if (end == std::string_view::npos) return true;
    line.remove_prefix(end + separator.size());
  }
}

}  // namespace

Splitter make_splitter(const std::string& separator, bool csv) {
  const std::optional<std::string> literal = literal_separator(csv && separator.empty() ? "," : separator);
  if (csv && !literal) {
    throw Error(
        fmt::format("with --csv, --colsep takes plain text such as ';' or '\\t', not '{}'", separator));
  }
  if (!literal) return PatternSplitter(separator);
  return [text = *literal, csv](std::string_view line, Fields& fields) {
    if (csv) return split_csv(line, text, fields);
    if (text.empty()) {
      fields.emplace_back(line);
    } else {
      for (const std::string_view field : split(line, text)) fields.emplace_back(trimmed(field));
    }
    return true;
  };
}

}  // namespace drover::cli
