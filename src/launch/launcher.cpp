#include "launch/launcher.hpp"

#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <cstring>

namespace drover::detail {
namespace {

std::optional<int> variable(const char* name) {
  const char* text = std::getenv(name);
  int value = 0;
  if (text == nullptr || std::from_chars(text, text + std::strlen(text), value).ec != std::errc()) {
    return std::nullopt;
  }
  return value;
}

}  // namespace

std::optional<Launch> find_launch() {
  // The shell of `srun --pty` is a step's task, but what is typed there is not. Tasks have no terminal.
  if (variable("SLURM_PTY_PORT") && isatty(STDERR_FILENO) != 0) return std::nullopt;
  if (const auto size = variable("OMPI_COMM_WORLD_SIZE")) {
    return Launch{"Open MPI's launcher", variable("OMPI_COMM_WORLD_RANK").value_or(0), size};
  }
  if (const auto size = variable("PMI_SIZE")) {
    return Launch{"a PMI launcher, such as MPICH's or srun --mpi=pmi2", variable("PMI_RANK").value_or(0),
                  size};
  }
  // A batch script has SLURM_PROCID too, but only the tasks of a step have the step's size.
  if (const auto size = variable("SLURM_STEP_NUM_TASKS")) {
    // A lone task needs no MPI, and Open MPI aborts in a step that was not given PMIx.
    if (size == 1 && !variable("PMIX_RANK")) return std::nullopt;
    return Launch{"srun", variable("SLURM_PROCID").value_or(0), size};
  }
  if (const auto rank = variable("PMIX_RANK")) return Launch{"a PMIx launcher", *rank, std::nullopt};
  return std::nullopt;
}

bool started_by_srun() {
  // Inside a Slurm job, mpirun starts its own daemons as a step, and its ranks inherit their variables.
  return variable("SLURM_STEP_NUM_TASKS") && !variable("OMPI_COMM_WORLD_SIZE") &&
         !variable("MPI_LOCALNRANKS");
}

}  // namespace drover::detail
