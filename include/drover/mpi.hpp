#pragma once

// For programs that already use MPI. No other public header includes mpi.h.

#include <mpi.h>

#include <drover/drover.hpp>
#include <drover/mpi_array.hpp>

#include <memory>

namespace drover::mpi {

/// Workers on the ranks of a communicator that the program lends. drover talks on a duplicate of it, so
/// the program's own messages are never mixed with drover's, and makes no MPI call between runs.
///
/// Making a session, `run` and destroying it are collective. Destroy it before `MPI_Finalize`.
class Session {
 public:
  /// Throws `Error` on every rank if the configuration is wrong on any.
  explicit Session(MPI_Comm comm, const Config& config = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// As `drover::run`, with rank 0 of the communicator as the root. Workers, shared and stored values
  /// and locals last from one run to the next.
  template <Driver F>
  [[nodiscard]] int run(F&& driver) {
    auto call = [&](Pool& pool) { return driver(pool); };
    return run_driver(detail::DriverRef(&call));
  }

  /// Whether the driver runs in this process.
  [[nodiscard]] bool is_root() const;

 private:
  [[nodiscard]] detail::Engine& engine() const;
  int run_driver(detail::DriverRef driver);

  std::unique_ptr<detail::Engine> engine_;
};

/// A communicator of the team's members, in order of rank, for code that calls MPI itself. The first call is
/// a collective of the team. The communicator is freed when the task ends, and its errors are fatal.
///
/// Throws `Error` on threads, under `isolate`, without `MPI_THREAD_MULTIPLE`, or if two members share a rank.
/// MPI's calls cannot be interrupted: if a member fails and another still runs 2 s later, the job ends.
[[nodiscard]] MPI_Comm comm(Team& team);

}  // namespace drover::mpi
