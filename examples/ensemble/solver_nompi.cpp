#include "jacobi.hpp"

namespace ensemble {

Solution solve_on_team(const Problem& problem) { return solve_with_messages(problem); }

}  // namespace ensemble
