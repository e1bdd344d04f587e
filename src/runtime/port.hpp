#pragma once

#include <deque>
#include <optional>

#include "runtime/sync.hpp"
#include "wire/message.hpp"

namespace drover::detail {

class Frame;
class Node;

/// How a task, or the driver, talks to services and to other workers. Only its own thread sends and
/// receives, without the node's lock.
class Port {
 public:
  Port(Node& node, Address address) : node_(node), address_(address) {}
  virtual ~Port() = default;

  [[nodiscard]] Node& node() const noexcept { return node_; }
  [[nodiscard]] Address address() const noexcept { return address_; }
  /// The task that is running; null for the driver.
  [[nodiscard]] virtual Frame* frame() const noexcept { return nullptr; }

  /// Fills in `from`. The root gets it before it hears that the task has ended or waits.
  void send(Message&& message);

  /// The oldest message on `channel`, if there is one.
  std::optional<Message> take(Channel channel);
  /// The oldest message for the team with this key. Every message to a worker on `Channel::team` begins with
  /// one, and the key alone says that its sender has returned.
  std::optional<Message> take_for_team(std::uint64_t key);

  /// Waits until `done` holds, or `deadline` passes, which gives false. `done` is checked again whenever a
  /// message comes, and when the task is asked to stop.
  bool wait(Condition done, Nanos deadline = never);

  /// For the node.
  void deliver(Message&& message);
  void wake() noexcept { bell_.ring(); }

 protected:
  /// Called with the node's lock held, before a message is sent.
  virtual void before_send() {}

  Bell bell_;

 private:
  template <class Predicate>
  std::optional<Message> take_first(Predicate wanted);

  Node& node_;
  Address address_;
  Mutex mail_mutex_;
  std::deque<Message> mail_;
};

}  // namespace drover::detail
