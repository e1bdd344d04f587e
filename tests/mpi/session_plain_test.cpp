// Sessions under a plain MPI_Init.

#include "mpi/session_cases.hpp"

[[maybe_unused]] const bool session_plain_world = world::start_with_tests(/*plain=*/true);
