#pragma once

// A worker as the scheduler meets it: the protocol of runtime/worker.cpp and runtime/nest.cpp.

#include "unit/simulator_world.hpp"

namespace simulator {

class Worker {
 public:
  Worker(World& world, WorkerId id) : world_(world), id_(id) {}

  Channel down, up;
  bool dead = false;

  [[nodiscard]] bool idle() const { return stack_.empty(); }
  [[nodiscard]] AttemptId top() const { return stack_.back().order.attempt; }

  /// The service thread takes a message in. It may look at the queue before the worker's own thread does.
  void receive(const Message& message) {
    for (const Record& record : message) {
      if (record.type == Type::order) queue_.push_back(record.order);
      if (record.type == Type::notice) notices_.push_back(static_cast<int>(record.number));
    }
    for (const Record& record : message) {
      if (record.type == Type::stop) stop(record.attempt);
    }
    world_.after(world_.dice.spread(200), Event::Type::wake, id_);
    if (!stack_.empty() || !up.outbox.empty()) world_.after(world_.dice.spread(1000), Event::Type::tick, id_);
  }

  /// The worker's own thread goes as far as it can.
  void wake() {
    while (stack_.empty() ? start_next() : advance(stack_.back())) {
    }
    if (stack_.empty() || stack_.back().until <= world_.now || world_.dice.percent(50)) flush();
  }

  /// The service thread ships results, and gives back what a slow task would trap.
  void tick() {
    if (!stack_.empty() && world_.now - stack_.back().since >= overdue) {
      const bool hosted_too = world_.dice.percent(20);
      give_back([&](const Order& order) { return order.host == no_attempt ? order.movable : hosted_too; });
      Frame& frame = stack_.back();
      if (frame.order.movable) trim(frame);
      if (!std::exchange(frame.stalled, true)) say({Type::stalled, frame.order.attempt});
    }
    flush();
  }

  void die() {
    dead = true;
    for (const Frame& frame : std::exchange(stack_, {})) --world_.tasks[frame.order.task].running;
  }

 private:
  using Type = Record::Type;
  static constexpr Time overdue = 2000;
  static constexpr int not_reported = -1;

  /// A running task: it meets its gang, submits children, and waits for each, computing in between.
  struct Frame {
    Order order;
    Time since = 0;
    Time until = 0;  ///< It computes until then.
    bool met = false, stalled = false;
    std::vector<int> children{};
    int awaited = no_task;
    std::optional<Time> deadline{};
    int reported = not_reported;
  };

  void say(const Record& record) { up.outbox.push_back(record); }
  void flush() { world_.flush(up, Event::Type::to_root, id_); }

  void compute(Frame& frame) {
    const bool slow = world_.dice.percent(world_.tasks[frame.order.task].kind * world_.scenario.slow / 2);
    const Time time = slow ? world_.dice.spread(30'000) : world_.dice.spread(30) * frame.order.items;
    frame.until = world_.now + time;
    world_.after(time, Event::Type::wake, id_);
    if (slow || !up.outbox.empty()) world_.after(overdue, Event::Type::tick, id_);
  }

  bool start_next() {
    read_notices();
    if (queue_.empty()) return false;
    const Order order = queue_.front();
    queue_.erase(queue_.begin());
    Task& task = world_.tasks[order.task];
    require(task.job != nullptr, "a retired job started", order.task);
    require(task.running == 0 || (task.gang > 0 && task.running_key == order.key), "two attempts ran at once",
            order.task);
    for (const Frame& below : stack_) {
      require(world_.descends(order.task, below.order.attempt), "a stranger ran on a waiting task",
              order.task);
    }
    world_.stacked += stack_.empty() ? 0 : 1;
    ++task.running;
    task.running_key = order.key;
    if (task.timeout > 0) {
      say({Type::started, order.attempt});
      flush();
    }
    stack_.push_back({.order = order, .since = world_.now});
    if (task.gang > 0) {
      Gathering& gathering = world_.gatherings.at(order.key);
      if (++gathering.arrived == gathering.members.size()) {
        for (const WorkerId member : gathering.members) world_.after(1, Event::Type::wake, member);
      }
    }
    return true;
  }

  /// Returns whether there is more to do at once.
  bool advance(Frame& frame) {
    if (frame.until > world_.now) return false;
    if (!frame.met) return begin(frame);
    if (frame.awaited != no_task) return wait(frame);
    if (frame.children.empty() || world_.dice.percent(5)) return finish(frame);
    frame.awaited = frame.children[world_.dice.below(frame.children.size())];
    frame.reported = not_reported;
    frame.deadline.reset();
    if (world_.dice.percent(20)) {
      frame.deadline = world_.now + world_.dice.spread(5000);
      world_.after(*frame.deadline - world_.now, Event::Type::wake, id_);
    }
    if (frame.order.stopped) say({Type::cancel, no_attempt, frame.awaited});
    return true;
  }

  bool begin(Frame& frame) {
    const Task& task = world_.tasks[frame.order.task];
    if (task.gang > 0 && !frame.order.stopped) {
      const Gathering& gathering = world_.gatherings.at(frame.order.key);
      if (gathering.arrived < gathering.members.size()) return false;
    }
    frame.met = true;
    if (world_.dice.percent(world_.scenario.failures / 8)) say({Type::unrepeatable, frame.order.attempt});
    const bool nests =
        task.depth < 4 && world_.dice.percent(world_.scenario.nesting / std::max(task.gang, 1));
    for (int count = nests ? 1 + world_.dice.below(3) : 0; count > 0; --count) {
      const int id = world_.invent(frame.children, task.depth + 1);
      Task& child = world_.tasks[id];
      child.parent = frame.order.task;
      child.parent_attempt = frame.order.attempt;
      child.submitter = id_;
      frame.children.push_back(id);
      say({Type::submit, frame.order.attempt, id});
    }
    compute(frame);
    return false;
  }

  bool wait(Frame& frame) {
    read_notices();
    const bool done = world_.tasks[frame.awaited].submitter_knows;
    if (done || (frame.deadline && *frame.deadline <= world_.now)) {
      if (done) std::erase(frame.children, frame.awaited);
      if (!done) say({Type::resumed});
      frame.awaited = no_task;
      if (world_.dice.percent(50)) compute(frame);
      return true;
    }
    trim(frame);
    const bool gave = give_back([&](const Order& order) { return order.host != frame.order.attempt; });
    if (gave || !queue_.empty()) frame.reported = not_reported;
    if (!queue_.empty()) return start_next();
    if (std::exchange(frame.reported, notices_read_) != notices_read_) {
      say({Type::waiting, frame.order.attempt, std::ssize(stack_), notices_read_,
           frame.deadline.has_value()});
    }
    return false;
  }

  bool finish(const Frame& frame) {
    const bool fails = world_.dice.percent(frame.order.stopped ? 50 : world_.scenario.failures);
    say({fails ? Type::failed : Type::done, frame.order.attempt, world_.now - frame.since});
    --world_.tasks[frame.order.task].running;
    stack_.pop_back();
    if (queue_.empty()) flush();
    return true;
  }

  void read_notices() {
    for (const int task : notices_) world_.tasks[task].submitter_knows = true;
    notices_read_ += static_cast<int>(notices_.size());
    notices_.clear();
  }

  void trim(Frame& frame) {
    if (frame.order.items == 1) return;
    say({Type::trim, frame.order.attempt, std::exchange(frame.order.items, 1) - 1});
  }

  template <class Predicate>
  bool give_back(Predicate unwanted) {
    return 0 < std::erase_if(queue_, [&](const Order& order) {
             if (world_.tasks[order.task].gang > 0 || !unwanted(order)) return false;
             say({Type::returned, order.attempt});
             return true;
           });
  }

  void stop(AttemptId attempt) {
    give_back([&](const Order& order) { return order.attempt == attempt; });
    for (Order& order : queue_) {
      if (order.attempt != attempt) continue;
      order.stopped = true;
      say({Type::started, attempt});
    }
    for (Frame& frame : stack_) {
      if (frame.order.attempt != attempt) continue;
      frame.order.stopped = true;
      if (frame.awaited != no_task) say({Type::cancel, no_attempt, frame.awaited});
      trim(frame);
      say({Type::started, attempt});
    }
  }

  World& world_;
  WorkerId id_;
  std::vector<Order> queue_;
  std::vector<Frame> stack_;
  std::vector<int> notices_;
  int notices_read_ = 0;
};

}  // namespace simulator
