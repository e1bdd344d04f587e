#include "runtime/machine.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace drover::detail {
namespace {

/// Room for 8,192 cores.
using CoreSet = std::array<cpu_set_t, 8>;

CoreSet affinity_of(pid_t process) {
  CoreSet cores{};
  sched_getaffinity(process, sizeof(cores), cores.data());
  return cores;
}

int size_of(const CoreSet& cores) { return CPU_COUNT_S(sizeof(cores), cores.data()); }

/// The tightest quota, in cores, of this process's control group and those above it (cgroup v2).
int quota_cores() {
  long cores = INT_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(sizeof("0::"));; group = group.parent_path()) {
      long quota = 0;
      long period = 0;
      if (std::ifstream("/sys/fs/cgroup" / group / "cpu.max") >> quota >> period && period > 0) {
        cores = std::min(cores, (quota + period - 1) / period);
      }
      if (!group.has_relative_path()) break;
    }
  }
  return static_cast<int>(cores);
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

int usable_cores() { return std::max(std::min(size_of(affinity_of(0)), quota_cores()), 1); }

void WorkerSetup::apply() const {
  if (const int bound = size_of(affinity_of(0)); launched && bound < workers) {
    // The launcher's own cores. If another process stands between, ask for all: the kernel keeps to the
    // allocation.
    CoreSet cores = affinity_of(getppid());
    if (size_of(cores) <= bound) std::memset(cores.data(), UCHAR_MAX, sizeof(cores));
    sched_setaffinity(0, sizeof(cores), cores.data());
  }
  // On Linux each thread has a niceness of its own, so the driver and the service thread keep theirs.
  if (nice != 0) setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + nice);
}

}  // namespace drover::detail
