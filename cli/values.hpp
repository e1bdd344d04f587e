#pragma once

#include <optional>
#include <string_view>

#include "cli/options.hpp"

/// The values of options. Each parser throws an `Error` that says what it takes.
namespace drover::cli {

unsigned parse_count(std::string_view text, unsigned least);

/// N, N%, +N, -N, or 0 for many.
unsigned parse_jobs(std::string_view text, unsigned cores);

/// 90, 1.5s, 1h30m, 2d or 01:30:00.
Seconds parse_seconds(std::string_view text);

/// 1, true, yes or on, and their opposites, in any case. Nothing for other text.
std::optional<bool> parse_switch(std::string_view text);

HaltOptions parse_halt(std::string_view text);

}  // namespace drover::cli
