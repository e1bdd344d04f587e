#include "cli/values.hpp"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <drover/error.hpp>

#include "cli/text.hpp"

namespace drover::cli {
namespace {

/// A number that is finite and not negative.
std::optional<double> to_amount(std::string_view text) {
  const auto number = to_number<double>(text);
  return number && *number >= 0 && *number < 1e9 ? number : std::nullopt;
}

}  // namespace

unsigned parse_count(std::string_view text, unsigned least) {
  const auto count = to_number<unsigned>(text);
  if (!count || *count < least) throw Error(fmt::format("a whole number from {}", least));
  return *count;
}

unsigned parse_jobs(std::string_view text, unsigned cores) {
  if (text == "0") return 256;
  std::optional<double> jobs;
  if (text.ends_with('%')) {
    if (const auto share = to_amount(text.substr(0, text.size() - 1))) jobs = *share * cores / 100;
  } else if (text.starts_with('+') || text.starts_with('-')) {
    if (const auto more = to_number<unsigned>(text.substr(1)))
      jobs = cores + *more * (text[0] == '+' ? 1. : -1.);
  } else {
    jobs = to_number<unsigned>(text);
  }
  if (!jobs || *jobs > most_jobs) {
    throw Error(
        fmt::format("a number of jobs up to {}, or one relative to the cores such as 50% or -1", most_jobs));
  }
  return static_cast<unsigned>(std::max(1., std::ceil(*jobs)));
}

Seconds parse_seconds(std::string_view text) {
  try {
    // Longer than this is for ever, and would overflow a clock.
    return std::min(parse_duration(text), Seconds(1e9));
  } catch (const Error&) {
    throw Error("a duration such as 90, 1.5s, 10m, 2h or 01:30:00");
  }
}

std::optional<bool> parse_switch(std::string_view text) {
  const auto is = [word = std::string(text)](const char* other) {
    return ::strcasecmp(word.c_str(), other) == 0;
  };
  if (std::ranges::any_of(std::array{"1", "true", "yes", "on"}, is)) return true;
  if (std::ranges::any_of(std::array{"0", "false", "no", "off"}, is)) return false;
  return std::nullopt;
}

HaltOptions parse_halt(std::string_view text) {
  if (text == "never" || text == "0") return {};
  if (text == "1") return parse_halt("soon,fail=1");
  if (text == "2") return parse_halt("now,fail=1");
  if (text == "-1") return parse_halt("soon,success=1");
  if (text == "-2") return parse_halt("now,success=1");

  const auto skip = [&](std::string_view word) {
    const bool found = text.starts_with(word);
    if (found) text.remove_prefix(word.size());
    return found;
  };
  using When = HaltOptions::When;
  using Count = HaltOptions::Count;
  const When when = skip("now,") ? When::now : skip("soon,") ? When::soon : When::never;
  std::optional<Count> count;
  if (skip("fail=")) count = Count::fail;
  if (!count && skip("success=")) count = Count::success;
  if (!count && skip("done=")) count = Count::done;
  const bool percent = text.ends_with('%');
  const auto limit = to_amount(text.substr(0, text.size() - (percent ? 1 : 0)));
  if (when == When::never || !count || !limit || *limit == 0 || (percent && *limit > 100)) {
    throw Error("never, or now or soon with fail, success or done, as in now,fail=1 or soon,fail=20%");
  }
  return {when, *count, *limit, percent};
}

}  // namespace drover::cli
