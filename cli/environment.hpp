#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace drover::cli {

/// Whether a launcher made this variable to tell a rank about its job. An MPI program that inherited it
/// would try to join that job.
bool is_launcher_variable(std::string_view name);

/// This process's variables as NAME=VALUE, without those of a launcher and those that are about this run.
std::vector<std::string> job_environment(bool launched);

/// Whether NAME=VALUE is a function from bash's `export -f`.
bool is_function(std::string_view entry);

}  // namespace drover::cli
