#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace drover::cli {

/// The words of a command for which a shell would only remove quotes and start a program; none for any
/// other command.
std::vector<std::string> simple_words(std::string_view command);

}  // namespace drover::cli
