#include "launch/control.hpp"

#include <csignal>

#include "launch/signals.hpp"
#include "runtime/root.hpp"

namespace drover::detail {

void Control::begin_run() {
  const Lock lock = node_.lock();
  listening_ = true;
  // A deadline that has passed already must keep the first task from starting.
  tick(now());
}

void Control::end_run() {
  const Lock lock = node_.lock();
  listening_ = false;
}

void Control::announce(int status) {
  const Lock lock = node_.lock();
  node_.settle();
  for (int process = 1; process < std::ssize(node_.roster().processes()); ++process) {
    Message message{.to = {.process = process}, .channel = Channel::control};
    message.body.put(status);
    node_.send(std::move(message));
  }
}

int Control::await() {
  const auto ended = [&] {
    const Lock lock = node_.lock();
    return status_.has_value();
  };
  if (polls_) {
    node_.wait(bell_, ended);
  } else {
    for (bell_.clear(); !ended(); bell_.clear()) bell_.sleep_until(never);
  }
  const Lock lock = node_.lock();
  listening_ = false;
  return *std::exchange(status_, std::nullopt);
}

void Control::receive(Message& message) {
  const int number = Reader(message.body.span()).get<int>();
  if (node_.process() == 0) return stop_for(number);
  status_ = number;
  bell_.ring();
}

void Control::stop_for(int signal) {
  if (!listening_) return;
  if (Root* root = node_.root()) {
    root->halt(signal == SIGINT ? "SIGINT" : signal == SIGTERM ? "SIGTERM" : "SIGUSR1", status_stopped);
  } else {
    Message message{.channel = Channel::control};
    message.body.put(signal);
    node_.send(std::move(message));
  }
  listening_ = false;
}

Nanos Control::tick(Nanos time) {
  if (const int signal = stop_signal()) stop_for(signal);
  Root* root = node_.root();
  if (root == nullptr) return never;
  if (time < deadline_) return deadline_;
  root->halt("the deadline", status_stopped);
  return never;
}

}  // namespace drover::detail
