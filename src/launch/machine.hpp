#pragma once

#include <functional>
#include <string>

namespace drover::detail {

std::string host_name();

/// How many cores this process may use, by its affinity and its control group's quota.
int usable_cores();

/// What each of `workers` threads runs first: it lowers its priority by `nice`, and if `unbind` is set and
/// the launcher has bound the process to fewer cores than it has workers, it leaves that binding.
std::function<void()> worker_preparation(int workers, int nice, bool unbind);

}  // namespace drover::detail
