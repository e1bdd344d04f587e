#pragma once

#include <mpi.h>

namespace drover::detail {

/// Keeps `MPI_Finalize` from hanging under MPICH with UCX, whoever calls it. All ranks of `comm` call this,
/// and it does nothing unless they are the whole world.
void arrange_farewell(MPI_Comm comm);

}  // namespace drover::detail
