// Routing. How a node's threads wait is in node_wait.cpp.

#include "runtime/node.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "runtime/root.hpp"
#include "runtime/value.hpp"
#include "runtime/worker.hpp"
#include "wire/registry.hpp"

namespace drover::detail {

void report(std::string_view text) noexcept {
  std::fprintf(stderr, "drover: %.*s\n", static_cast<int>(text.size()), text.data());
}

Node::Node(Roster roster, std::unique_ptr<Network> network, int cores)
    : roster_(std::move(roster)),
      network_(std::move(network)),
      process_(network_ ? network_->rank() : 0),
      cores_(cores),
      values_(std::make_shared<ValueTable>(*this)),
      driver_port_(*this, {process_, Address::driver}),
      lost_(roster_.processes().size()) {
  add_service(Channel::values, values_);
}

Node::Node(Roster roster, Address address, Uplink& uplink)
    : roster_(std::move(roster)),
      uplink_(&uplink),
      first_slot_(address.slot),
      process_(address.process),
      cores_(0),  // Its messages come through another thread, which spinning would only keep waiting.
      values_(std::make_shared<ValueTable>(*this)),
      driver_port_(*this, {process_, Address::driver}),
      lost_(roster_.processes().size()) {
  add_service(Channel::values, values_);
}

Node::~Node() {
  stop();
  values_->close();
}

void Node::start() {
  service_thread_.emplace("drover-service", [this] { serve(); });
}

void Node::stop() {
  Lock held = lock();
  stopping_ = true;
  online_ = false;
  std::vector<std::unique_ptr<Service>> workers = std::exchange(workers_, {});
  held.unlock();
  service_bell_.ring();
  service_thread_.reset();
  workers.clear();
}

void Node::set_online(bool online) {
  online_ = online;
  for (Message& message : std::exchange(unsent_, {})) send(std::move(message));
  last_arrival_ = now();
  if (!sleepers_.empty()) sleepers_.front()->ring();
  attend();
}

Root* Node::root() const noexcept { return static_cast<Root*>(service(Channel::tasks)); }

Port& Node::port() {
  Worker* worker = Worker::current();
  return worker != nullptr && &worker->node() == this ? *worker : driver_port_;
}

void Node::send(Message&& message) {
  if (uplink_ != nullptr) return uplink_->send(std::move(message));
  if (message.from == Address{}) message.from.process = process_;
  if (message.from.slot < 0 && (message.to.process != process_ || message.to.slot >= 0))
    bytes_sent_ += message.size();
  if (message.to.process == process_) return route(std::move(message));
  if (is_lost(message.to.process)) return;
  // Between runs no thread may touch the network. All that can be sent then is news of released values.
  if (!online_) return unsent_.push_back(std::move(message));
  ++traffic_;
  try {
    network_->send(std::move(message));
  } catch (...) {
    abort(describe_current_exception());
  }
  if (!network_->usable_here() && !sleepers_.empty()) sleepers_.front()->ring();
}

void Node::route(Message&& message) {
  if (stopping_) return;
  ++traffic_;
  if (message.to.slot < 0 && (message.from.process != process_ || message.from.slot >= 0))
    bytes_received_ += message.size();
  if (message.to.slot == Address::services) return for_services_.push_back(std::move(message));
  if (message.to.slot == Address::driver) return driver_port_.deliver(std::move(message));
  const int slot = message.to.slot - first_slot_;
  if (slot < 0 || slot >= std::ssize(workers_)) throw_garbled("it is for no worker");
  workers_[slot]->receive(message);
}

void Node::accept(Message&& message) {
  route(std::move(message));
  settle();
}

void Node::end_run() {
  for (const auto& each : services_) each->end_run();
}

void Node::deliver_mail() {
  for (; !for_services_.empty(); for_services_.pop_front()) {
    Message& message = for_services_.front();
    Service* receiver = service(message.channel);
    if (receiver == nullptr) throw_garbled("it is for no service");
    receiver->receive(message);
  }
}

void Node::settle() {
  if (stopping_) return;
  try {
    do {
      deliver_mail();
      for (const auto& each : services_) each->settle();
    } while (!for_services_.empty());
  } catch (...) {
    abort(describe_current_exception());
  }
}

bool Node::take_in(int most) {
  bool any = false;
  try {
    for (; most > 0 && can_poll(); --most) {
      std::optional<Message> message = network_->receive();
      if (!message) {
        for (; const std::optional<int> process = network_->take_loss(); any = true) announce_loss(*process);
        break;
      }
      any = true;
      if (message->channel > Channel::control) ++requests_;
      route(std::move(*message));
      // At once, because the next message may tell a worker to use what this one brings.
      deliver_mail();
    }
  } catch (...) {
    abort(describe_current_exception());
  }
  return any;
}

void Node::announce_release(std::uint64_t value) {
  for (const auto& each : services_) each->released(value);
  for (const auto& worker : workers_) worker->released(value);
}

void Node::announce_loss(int process) {
  if (lost_[process].exchange(true)) return;
  if (process == 0) {
    abort(
        fmt::format("the root, on {}, was lost, so the job ends. Set DROVER_JOURNAL to keep finished work "
                    "for the next run.",
                    roster_.processes()[0].host));
  }
  for (const auto& each : services_) each->lost(process);
  for (const auto& worker : workers_) worker->lost(process);
  driver_port_.wake();
}

void Node::post(Message&& message) {
  const Lock held = lock();
  send(std::move(message));
  settle();
}

void Node::forbid_repeats() {
  const Lock held = lock();
  for (const auto& worker : workers_) worker->forbid_repeat();
  settle();
}

void Node::abort(std::string_view reason, int status) noexcept {
  report(network_ ? fmt::format("{} (rank {} on {})", reason, process_, roster_.processes()[process_].host)
                  : std::string(reason));
  // What the program has printed is not lost, but a thread that is stuck inside stdio cannot hold us up.
  if (ftrylockfile(stdout) == 0) {
    std::cout.flush();
    std::fflush(stdout);
  }
  if (network_) network_->abort(status);
  std::_Exit(status);
}

}  // namespace drover::detail
