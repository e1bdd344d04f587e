#include <drover/error.hpp>

#include "launch/engine.hpp"

namespace drover::detail {

void add_services(Node& /*node*/, const Config& config) {
  const auto refuse = [](bool asked, const std::string& what) {
    if (asked) throw Error("this version of drover has no " + what + ". Leave that setting out.");
  };
  refuse(config.isolate.value_or(false), "isolate");
  refuse(config.journal.has_value(), "journal");
  refuse(config.deadline.has_value(), "deadline");
  refuse(config.trace.has_value(), "trace");
  refuse(config.progress.value_or(false), "progress display");
}

}  // namespace drover::detail
