#pragma once

#include <string>

namespace drover::cli {

std::string help_text();
std::string run_help_text();

}  // namespace drover::cli
