#pragma once

#include <memory>
#include <optional>
#include <string>

#include "transport/network.hpp"

namespace drover::detail {

/// What a launcher has told this process through its environment.
struct Launch {
  std::string launcher;  ///< For messages.
  int rank = 0;
  std::optional<int> size;
};

/// Nothing if the process was started directly, as a batch script's commands are.
std::optional<Launch> find_launch();

/// Whether srun started this process itself. Its binding is then all that was allocated to it, whereas
/// mpirun's is only a default.
bool started_by_srun();

/// Whether this process has initialised MPI, after which it must not fork.
bool mpi_has_started();

/// Connects the launched processes, and initialises MPI first if nobody has. Null if this process is alone.
/// Throws if the launcher does not belong to the MPI that the program was built with.
std::unique_ptr<Network> join_world(const Launch& launch);

}  // namespace drover::detail
