#include <drover/error.hpp>

#include <array>

namespace drover {

std::string_view to_string(Failure kind) noexcept {
  constexpr std::array<std::string_view, 6> names{"exception", "crash",      "timeout",
                                                  "cancelled", "dependency", "worker_lost"};
  const auto index = static_cast<std::size_t>(kind);
  return index < names.size() ? names[index] : "unknown";
}

}  // namespace drover
