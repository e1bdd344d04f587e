#pragma once

#include <cstdint>

namespace drover::detail {

// A module is the program or one of its shared libraries. Its key is the same wherever the same build of
// it is loaded, at whatever address.

std::uint64_t main_module_key();

/// The key of the module that holds `address`, or 0 if none does.
std::uint64_t module_key_of(const void* address);

}  // namespace drover::detail
