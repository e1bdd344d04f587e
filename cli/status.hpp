#pragma once

#include <span>
#include <string>

namespace drover::cli {

/// `drover status`, given the words after it.
void show_status(std::span<const std::string> words);

}  // namespace drover::cli
