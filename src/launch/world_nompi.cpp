#include <drover/error.hpp>
#include <drover/run.hpp>

#include <fmt/core.h>

#include "launch/launcher.hpp"

namespace drover::detail {

bool mpi_has_started() { return false; }

std::unique_ptr<Network> join_world(const Launch& launch) {
  if (launch.size.value_or(launch.rank + 1) == 1) return nullptr;
  throw Error(fmt::format(
      "several processes were started by {}, but this program's drover was built without MPI. Run it without "
      "a launcher, or install an MPI and rebuild.",
      launch.launcher));
}

}  // namespace drover::detail

std::string drover::mpi_library() { return {}; }
