#pragma once

#include <span>
#include <string>

namespace drover::cli {

/// `drover report`, with the words that follow it.
void make_report(std::span<const std::string> words);

}  // namespace drover::cli
