#include "team/protocol.hpp"

#include <fmt/core.h>

#include "wire/registry.hpp"

namespace drover::detail {

std::string describe(const Signature& signature) {
  const std::string type = demangle(std::string(signature.type).c_str());
  switch (signature.step) {
    case Step::letter:
      return "receive of " + type;
    case Step::barrier:
    case Step::board:
      return "barrier";
    case Step::broadcast:
      return fmt::format("broadcast of {} from member {}", type, signature.number);
    case Step::gather:
      return "gather of " + type;
    case Step::reduce:
      return "all_reduce of " + type;
    case Step::reduce_elements:
      return fmt::format("all_reduce of {} with {} elements", type, signature.number);
    case Step::reduce_slices:
      return "the rest of an all_reduce of " + type;
    case Step::communicator:
      break;
  }
  return "mpi::comm";
}

}  // namespace drover::detail
