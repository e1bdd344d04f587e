#include <drover/error.hpp>
#include <drover/run.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "launch/launcher.hpp"
#include "transport/network_mpi.hpp"

namespace drover::detail {
namespace {

std::atomic<bool> world_is_open = false;

class WorldNetwork final : public MpiNetwork {
 public:
  WorldNetwork() : MpiNetwork(MPI_COMM_WORLD) { world_is_open = true; }
  ~WorldNetwork() override { world_is_open = false; }
};

void finalize_mpi() {
  // After an exit in the middle of a run, the other ranks would never join in. Left unfinalised, this one
  // counts as having died.
  if (world_is_open) return;
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized == 0) MPI_Finalize();
}

}  // namespace

bool mpi_has_started() {
  int started = 0;
  MPI_Initialized(&started);
  return started != 0;
}

std::unique_ptr<Network> join_world(const Launch& launch) {
  int state = 0;
  MPI_Finalized(&state);
  if (state != 0) throw Error("run was called after MPI_Finalize. Call it before, or leave MPI to drover.");
  MPI_Initialized(&state);
  if (state == 0) {
    prepare_for_losses();
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &state), "MPI_Init_thread");
    std::atexit(finalize_mpi);
  }
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (launch.size ? *launch.size != size : launch.rank >= size) {
    throw Error(fmt::format(
        "{} processes were started by {}, but MPI sees a world of {}. The launcher belongs to another MPI: "
        "this program uses {}. Start it with that MPI's mpirun, or give srun the --mpi option that fits it.",
        launch.size ? std::to_string(*launch.size) : "several", launch.launcher, size, mpi_library()));
  }
  return std::make_unique<WorldNetwork>();
}

}  // namespace drover::detail

std::string drover::mpi_library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  std::string name = text.data();
  std::ranges::replace(name, '\t', ' ');
  return name.substr(0, name.find_first_of(",\n"));
}
