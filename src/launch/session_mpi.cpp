#include <drover/mpi.hpp>

#include "launch/engine.hpp"
#include "transport/network_mpi.hpp"

namespace drover::mpi {

Session::Session(MPI_Comm comm, const Config& config) {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  if (initialized == 0 || finalized != 0) {
    throw Error("a Session needs MPI. Make it between MPI_Init and MPI_Finalize, or use drover::run.");
  }
  int is_intercommunicator = 0;
  if (comm != MPI_COMM_NULL) MPI_Comm_test_inter(comm, &is_intercommunicator);
  if (comm == MPI_COMM_NULL || is_intercommunicator != 0) {
    throw Error(
        "a Session was given MPI_COMM_NULL or an intercommunicator. Give it an ordinary communicator.");
  }
  engine_ = std::make_unique<detail::Engine>(config, std::make_unique<detail::MpiNetwork>(comm));
}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

detail::Engine& Session::engine() const {
  if (!engine_)
    throw Error("a Session was used after it had been moved from. Use the one that it was moved to.");
  return *engine_;
}

bool Session::is_root() const { return engine().node().process() == 0; }

int Session::run_driver(detail::DriverRef driver) { return engine().run(driver); }

}  // namespace drover::mpi
