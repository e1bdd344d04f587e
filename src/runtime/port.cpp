#include "runtime/port.hpp"

#include <algorithm>

#include "runtime/node.hpp"

namespace drover::detail {

void Port::send(Message&& message) {
  message.from = address_;
  const Lock lock = node_.lock();
  before_send();
  node_.send(std::move(message));
  node_.settle();
}

std::optional<Message> Port::take(Channel channel) {
  const Lock lock(mail_mutex_);
  const auto found = std::ranges::find(mail_, channel, &Message::channel);
  if (found == mail_.end()) return std::nullopt;
  std::optional<Message> message(std::move(*found));
  mail_.erase(found);
  return message;
}

bool Port::wait(Condition done, Nanos deadline) {
  const int busy = frame() != nullptr ? 1 : 0;
  node_.count_busy(-busy);
  const AtExit resume([&] { node_.count_busy(busy); });
  return node_.wait(bell_, done, deadline);
}

void Port::deliver(Message&& message) {
  {
    const Lock lock(mail_mutex_);
    mail_.push_back(std::move(message));
  }
  bell_.ring();
}

}  // namespace drover::detail
