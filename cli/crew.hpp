#pragma once

#include <drover/pool.hpp>
#include <drover/sink.hpp>
#include <vector>

#include "cli/attempt.hpp"
#include "cli/resources.hpp"
#include "cli/spawner.hpp"

/// The command's tasks: all that the root asks of the workers.
namespace drover::cli {

/// Gives this process's workers their spawner, which must outlive the pool.
void equip_workers(Spawner& spawner);

/// Gives every process the root's shell functions, and asks what it has to offer.
std::vector<Offer> muster(Pool& pool);

Future<Ending> submit_attempt(Pool& pool, int worker, const Launch& launch, const Sink<Chunk>& output);

}  // namespace drover::cli
