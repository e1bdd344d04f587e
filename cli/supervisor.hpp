#pragma once

#include <functional>

#include "cli/attempt.hpp"
#include "cli/spawner.hpp"

namespace drover::cli {

/// The descriptors that one job costs this process.
inline constexpr unsigned descriptors_per_job = 5;

/// Runs the job on the calling thread, and returns when none of its processes is left. Output that is too
/// large for the result goes to `send`, which may block. A job that cannot be started fails with status 126.
Ending supervise(const Spawner& spawner, const Launch& launch, const std::function<void(Chunk&&)>& send,
                 const std::function<bool()>& stop_requested);

}  // namespace drover::cli
