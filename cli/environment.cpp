#include "cli/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <initializer_list>

#include "cli/system.hpp"

namespace drover::cli {

bool is_launcher_variable(std::string_view name) {
  const auto starts = [&](std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
  };
  // Users set these families too, so only the launchers' own members go.
  if (starts({"OMPI_MCA_"})) {
    name.remove_prefix(9);
    return name == "pmix" || (starts({"orte_", "ess", "initial_wdir", "shmem_RUNTIME", "cpu_type",
                                      "num_procs", "PREFIXES", "mpi_oversubscribe"}) &&
                              !starts({"orte_rsh_agent", "orte_tmpdir_base"}));
  }
  if (starts({"OMPI_"})) {
    name.remove_prefix(5);
    return starts({"COMM", "APP_CTX", "NUM_APP_CTX", "ARGV", "FILE_LOCATION", "FIRST_RANKS", "UNIVERSE",
                   "WORLD_", "LIBDIR_LOC", "TOOL_NAME", "VERSION"});
  }
  if (starts({"PMIX_MCA_", "PMIX_INSTALL_PREFIX", "PRTE_MCA_", "PRTE_ALLOW_RUN_AS_ROOT", "PRTE_PREFIX"}))
    return false;
  return starts({"PMIX_", "PMI_", "PRTE_", "ORTE_", "OPAL_USER_PARAMS", "HYDI_", "MPI_LOCAL",
                 "MPIR_CVAR_CH3_INTERFACE_HOSTNAME", "SLURM_STEP", "SLURM_PMI", "SLURM_SRUN_COMM",
                 "SLURM_CPU_BIND", "SLURM_MPI_TYPE", "SLURM_LAUNCH_NODE"});
}

std::vector<std::string> job_environment(bool launched) {
  std::vector<std::string> kept;
  // We are not launched as a step's only task, nor from the shell of `srun --pty`, but a job would think it
  // was.
  const bool within_launch = launched || !variable("SLURM_STEP_ID").empty();
  if (within_launch && !variable("SLURM_JOB_ID").empty()) {
    // A job's own mpirun would ask Slurm for a step, and wait for ever for the cores that our step holds.
    kept = {"HYDRA_RMK=user",      "HYDRA_BOOTSTRAP=fork", "OMPI_MCA_ras=^slurm",
            "OMPI_MCA_plm=^slurm", "PRTE_MCA_ras=^slurm",  "PRTE_MCA_plm=^slurm"};
  }
  const std::vector<std::string> ours = kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    const auto replaces = [&](const std::string& each) { return each.starts_with(name + '='); };
    // These two are about our run. Jobs that use the library would all write that one trace.
    if (name == "DROVER_TRACE" || name == "DROVER_PROGRESS") continue;
    if (!within_launch || (!is_launcher_variable(name) && std::ranges::none_of(ours, replaces)))
      kept.emplace_back(text);
  }
  return kept;
}

bool is_function(std::string_view entry) { return entry.starts_with("BASH_FUNC_"); }

}  // namespace drover::cli
