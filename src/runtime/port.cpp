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

template <class Predicate>
std::optional<Message> Port::take_first(Predicate wanted) {
  const Lock lock(mail_mutex_);
  const auto found = std::ranges::find_if(mail_, wanted);
  if (found == mail_.end()) return std::nullopt;
  std::optional<Message> message(std::move(*found));
  mail_.erase(found);
  return message;
}

std::optional<Message> Port::take(Channel channel) {
  return take_first([&](const Message& message) { return message.channel == channel; });
}

std::optional<Message> Port::take_for_team(std::uint64_t key) {
  return take_first([&](const Message& message) {
    return message.channel == Channel::team && Reader(message.body.span()).get<std::uint64_t>() == key;
  });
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
