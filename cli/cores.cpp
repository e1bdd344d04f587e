#include "cli/cores.hpp"

#include <sched.h>

#include <array>

#include "cli/system.hpp"

namespace drover::cli {
namespace {

/// Room for as many cores as Linux supports.
using CoreMask = std::array<cpu_set_t, 8>;

bool bind_to(const std::vector<int>& cores) {
  CoreMask mask{};
  for (const int core : cores) CPU_SET_S(static_cast<std::size_t>(core), sizeof mask, mask.data());
  return ::sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

}  // namespace

std::vector<int> allowed_cores(pid_t process) {
  CoreMask mask{};
  std::vector<int> cores;
  if (::sched_getaffinity(process, sizeof mask, mask.data()) != 0) return cores;
  for (std::size_t core = 0; core < 8 * sizeof mask; ++core) {
    if (CPU_ISSET_S(core, sizeof mask, mask.data())) cores.push_back(static_cast<int>(core));
  }
  return cores;
}

Binding::Binding(const std::vector<int>& cores) {
  if (cores.empty()) return;
  before_ = allowed_cores();
  if (!bind_to(cores)) throw_errno("bind", "the job to its cores");
}

Binding::~Binding() {
  if (!before_.empty()) bind_to(before_);
}

}  // namespace drover::cli
