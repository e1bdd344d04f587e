#include "array/service.hpp"
#include "journal/journal.hpp"
#include "launch/engine.hpp"
#include "sink/service.hpp"
#include "team/watch.hpp"

namespace drover::detail {

void add_services(Node& node, const Config& config) {
  node.add_service(Channel::array, std::make_shared<ArrayService>(node, config.isolate.value_or(false)));
  if (node.process() == 0) node.add_service(Channel::sink, std::make_shared<SinkService>(node));
  if (node.process() == 0) node.add_service(Channel::team, std::make_shared<TeamWatch>(node));
  if (node.process() == 0 && config.journal)
    node.add_service(Channel::memo, std::make_shared<journal::Journal>(node, *config.journal));
}

}  // namespace drover::detail
