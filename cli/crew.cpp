#include "cli/crew.hpp"

#include <drover/run.hpp>
#include <drover/this_task.hpp>
#include <map>

#include "cli/supervisor.hpp"

namespace drover::cli {
namespace {

Spawner* process_spawner = nullptr;

Share prepare_process(const std::vector<std::string>& functions, unsigned workers) {
  process_spawner->adopt(functions);
  return measure_share(launched(), workers);
}

Ending run_attempt(const Launch& launch, const Sink<Chunk>& output) {
  return supervise(
      *process_spawner, launch, [&](Chunk&& chunk) { output.send(chunk); }, this_task::stop_requested);
}

}  // namespace

void equip_workers(Spawner& spawner) { process_spawner = &spawner; }

std::vector<Offer> muster(Pool& pool) {
  std::map<int, std::vector<int>> workers_of_rank;
  for (int id = 0; id < pool.workers(); ++id) workers_of_rank[pool.worker(id).rank].push_back(id);
  std::map<int, Future<Share>> shares;
  const std::vector<std::string> functions = process_spawner->functions();
  for (const auto& [rank, ids] : workers_of_rank) {
    const auto workers = std::min(most_jobs, static_cast<unsigned>(ids.size()));
    shares[rank] = pool.submit({.name = "prepare", .worker = ids[0]}, prepare_process, functions, workers);
  }
  std::vector<Offer> offers;
  for (const auto& [rank, ids] : workers_of_rank) {
    for (const int id : ids) offers.push_back({id, rank, pool.worker(id).host, shares[rank].get()});
  }
  return offers;
}

Future<Ending> submit_attempt(Pool& pool, int worker, const Launch& launch, const Sink<Chunk>& output) {
  return pool.submit({.worker = worker}, run_attempt, launch, output);
}

}  // namespace drover::cli
