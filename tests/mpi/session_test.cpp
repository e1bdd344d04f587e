// Sessions under MPI_THREAD_MULTIPLE.

#include "mpi/session_cases.hpp"

[[maybe_unused]] const bool session_world = world::start_with_tests(/*plain=*/false);
