#include "cli/resources.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <drover/error.hpp>
#include <map>
#include <set>
#include <tuple>

#include "cli/cores.hpp"
#include "cli/supervisor.hpp"
#include "cli/text.hpp"

namespace drover::cli {
namespace {

unsigned room_for(unsigned jobs) {
  // For input, the joblog, the spool, and MPI's later connections.
  const rlim_t reserved = open_descriptors().size() + 12;
  const rlim_t wanted = reserved + rlim_t{jobs} * descriptors_per_job;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur >= wanted) return jobs;
  const rlimit raised{std::min(wanted, limit.rlim_max), limit.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  const rlim_t spare = limit.rlim_cur - std::min(limit.rlim_cur, reserved);
  return std::max(1U, static_cast<unsigned>(spare / descriptors_per_job));
}

/// What is left of one host.
struct Stock {
  std::set<int> cores;
  /// With the rank, for GPUs that are private to it.
  std::set<std::pair<int, std::string>> gpus;
};

std::pair<int, std::string> gpu_in_stock(const Offer& offer, const std::string& name) {
  return {offer.share.private_gpus ? offer.rank : -1, name};
}

std::optional<Slot> reserve(const Offer& offer, Needs needs, Stock& stock) {
  Slot slot{offer.worker, offer.host, {}, {}};
  for (const std::string& name : offer.share.gpus) {
    if (slot.gpus.size() < needs.gpus && stock.gpus.contains(gpu_in_stock(offer, name)))
      slot.gpus.push_back(name);
  }
  if (slot.gpus.size() < needs.gpus || stock.cores.size() < needs.cores) return std::nullopt;
  for (const std::string& name : slot.gpus) stock.gpus.erase(gpu_in_stock(offer, name));
  while (slot.cores.size() < needs.cores)
    slot.cores.push_back(stock.cores.extract(stock.cores.begin()).value());
  return slot;
}

[[noreturn]] void refuse_needs(const std::vector<Offer>& offers, Needs needs,
                               const std::map<std::string, Stock>& stocks) {
  std::size_t cores = 0;
  std::size_t gpus = 0;
  for (const Offer& offer : offers) {
    cores = std::max(cores, stocks.at(offer.host).cores.size());
    gpus = std::max(gpus, offer.share.gpus.size());
  }
  if (needs.cores > cores) {
    throw Error(
        fmt::format("--cores {} is more than any host has: the most that this run may use on one is {}",
                    needs.cores, cores));
  }
  if (needs.gpus > gpus) {
    throw Error(
        fmt::format("--gpus {} is more than any host has: the most that this run sees on one is {}; "
                    "CUDA_VISIBLE_DEVICES lists those that it may use",
                    needs.gpus, gpus));
  }
  throw Error(fmt::format("no host has both --cores {} and --gpus {}", needs.cores, needs.gpus));
}

}  // namespace

std::vector<std::string> visible_gpus() {
  std::vector<std::string> gpus;
  // Slurm sets the variable whenever it grants a GPU, so without it those that we see are not ours.
  if (std::getenv("CUDA_VISIBLE_DEVICES") != nullptr || !variable("SLURM_JOB_ID").empty()) {
    for (const std::string_view entry : split(variable("CUDA_VISIBLE_DEVICES"), ",")) {
      const std::string_view name = trimmed(entry);
      // CUDA itself reads no further than an entry that names no device, such as -1.
      if (!to_number<unsigned>(name) && !name.starts_with("GPU-") && !name.starts_with("MIG-")) break;
      gpus.emplace_back(name);
    }
    return gpus;
  }
  for (int device = 0; device < 64; ++device) {
    const std::string path = fmt::format("/dev/nvidia{}", device);
    if (::access(path.c_str(), R_OK) == 0) gpus.push_back(std::to_string(gpus.size()));
  }
  return gpus;
}

Share measure_share(bool launched, unsigned jobs) {
  Share share{allowed_cores(::getpid()), visible_gpus(), false, room_for(jobs)};
  // srun binds a rank to what was asked for it. mpirun binds it to less, and keeps the allocation itself.
  const bool by_mpirun = !variable("OMPI_COMM_WORLD_SIZE").empty() || !variable("MPI_LOCALNRANKS").empty();
  if (launched && by_mpirun) {
    const std::vector<int> launchers = allowed_cores(::getppid());
    share.cores.insert(share.cores.end(), launchers.begin(), launchers.end());
  }
  share.private_gpus = launched && !by_mpirun && !variable("SLURM_GPUS_PER_TASK").empty();
  return share;
}

std::vector<Slot> plan_slots(const std::vector<Offer>& offers, Needs needs) {
  std::map<std::string, Stock> stocks;
  std::map<int, unsigned> workers_of_rank;
  std::map<std::string, std::map<int, std::size_t>> ranks_of_host;
  // The first worker of every rank comes before any second one, and hosts take turns.
  std::multimap<std::pair<unsigned, std::size_t>, const Offer*> queue;
  for (const Offer& offer : offers) {
    Stock& stock = stocks[offer.host];
    stock.cores.insert(offer.share.cores.begin(), offer.share.cores.end());
    for (const std::string& name : offer.share.gpus) stock.gpus.insert(gpu_in_stock(offer, name));
    auto& ranks = ranks_of_host[offer.host];
    const std::size_t rank_turn = ranks.try_emplace(offer.rank, ranks.size()).first->second;
    const unsigned worker_turn = workers_of_rank[offer.rank]++;
    if (worker_turn < offer.share.room) queue.emplace(std::pair(worker_turn, rank_turn), &offer);
  }
  std::vector<Slot> slots;
  for (const auto& [turn, offer] : queue) {
    if (auto slot = reserve(*offer, needs, stocks[offer->host])) slots.push_back(std::move(*slot));
  }
  if (slots.empty()) refuse_needs(offers, needs, stocks);
  return slots;
}

}  // namespace drover::cli
