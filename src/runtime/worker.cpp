#include "runtime/worker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/node.hpp"
#include "wire/registry.hpp"

namespace drover::detail {
namespace {

thread_local Worker* this_worker = nullptr;

/// Results wait at most this long for others to share their message.
constexpr Nanos flush_period = 200us;
/// A batch holds about a millisecond of work. One that has taken this long was misjudged.
constexpr Nanos overdue = 2ms;
/// A task that polls with `wait_for` gets so long to come back for the descendant that it asked for.
constexpr Nanos overdue_for_host = 250ms;
constexpr std::size_t least_stack = std::size_t{512} << 10U;

/// A nested task's failure gains a name and a place with each ancestor that it passes. Once it is long, each
/// new ancestor replaces the one before.
std::string describe_failure() {
  constexpr std::size_t long_text = 2000;
  constexpr std::string_view type = "drover::TaskError: ";
  std::string text = describe_current_exception();
  if (text.size() < long_text || !text.starts_with(type)) return text;
  const std::size_t inner = text.find(type, type.size());
  const std::size_t place = text.rfind(" (worker ");
  return inner < place && place != std::string::npos ? text.substr(inner, place - inner) : text;
}

}  // namespace

Worker::Worker(Node& node, int slot, WorkerSetup placement, Trail* trail)
    : Port(node, {node.process(), slot}),
      info_(node.roster().workers()[node.roster().worker_at(address())]),
      trail_(trail),
      nest_(*this) {
  thread_.emplace(fmt::format("drover-{}", info_.id), [this, placement] {
    const SignalStack for_stack_overflows;
    placement.apply();
    work();
  });
}

Worker::~Worker() {
  quit_ = true;
  bell_.ring();
  thread_.reset();
}

Worker* Worker::current() noexcept { return this_worker; }

Frame& Worker::current_frame(const char* caller) {
  if (this_worker == nullptr || this_worker->top_ == nullptr) {
    throw Error(
        fmt::format("{} was called outside a task. Call it on the thread that runs the task.", caller));
  }
  return *this_worker->top_;
}

void Worker::work() {
  this_worker = this;
  for (;;) {
    bell_.clear();
    if (quit_) break;
    node().count_busy(+1);
    Nanos time = flushed_at_ = now();
    do {
      locals_.sweep();
      nest_.read_notices();
    } while (run_next(time));
    flush();
    node().count_busy(-1);
    node().idle(bell_, never);
  }
  locals_.clear();
}

bool Worker::run_next(Nanos& time) {
  Lock lock(mutex_);
  if (queue_.empty()) return false;
  std::shared_ptr<Batch> batch = queue_.front();
  const Order& order = batch->orders[batch->next];
  if (top_ != nullptr && order.host != top_->order_.attempt && order.team.empty()) return false;
  const bool last = ++batch->next == batch->orders.size();
  if (last) queue_.pop_front();
  batch->begun = std::min(batch->begun, time);
  Frame frame(*this, std::move(batch), order, top_);
  top_ = &frame;
  last_team_key_ = std::max(last_team_key_, order.team_key);
  if (order.announce) put_record(outbox_, Record::started, order.attempt);
  lock.unlock();
  node().attend();
  if (order.announce) flush();

  frame.result.swap(spare_result_);
  std::optional<std::string> failure;
  try {
    run(frame);
    frame.finish_hooks(nullptr);
    if (!order.team.empty() && !frame.stop_requested()) leave_team(frame);
  } catch (...) {
    failure = describe_failure();
    frame.finish_hooks(&*failure);
  }
  for (bool* leased : frame.leases_) *leased = false;
  const Nanos started = std::exchange(time, now());

  lock.lock();
  frame.report_end(failure ? &*failure : nullptr, started, time - started);
  top_ = frame.below_;
  lock.unlock();
  while (!order.team.empty() && take_for_team(order.team_key)) {
  }
  frame.result.truncate(0);
  frame.result.swap(spare_result_);
  // In a child, a result that has not left would be lost if the next task crashed.
  if (last || trail_ != nullptr || time - flushed_at_ > flush_period) {
    flush();
    time = flushed_at_ = now();
  }
  return true;
}

void Worker::run(Frame& frame) {
  if (frame.below_ != nullptr && stack_left() < least_stack) {
    throw Error(fmt::format(
        "tasks are nested {} deep, and the worker's stack is full. Raise ulimit -s, or pass futures as "
        "arguments instead of waiting for them.",
        frame.depth_));
  }
  const Order& order = frame.order_;
  const EntryPoint code = entry(order.function);
  frame.input = Reader(order.arguments.bytes, &node().values());
  if (order.count == 0 && code.task != nullptr) return code.task(frame.input, frame.result);
  if (order.count == 0 || code.items == nullptr) throw_garbled("an order names the wrong sort of function");
  frame.setup = {node().values().find(order.setup)};
  code.items(frame);
}

void Worker::leave_team(const Frame& frame) {
  for (const int member : frame.team()) {
    if (member == info_.id) continue;
    Message message{.to = node().roster().address_of(member), .channel = Channel::team};
    message.body.put(frame.order_.team_key);
    send(std::move(message));
  }
}

void Worker::deliver_to_team(Message&& message) {
  const auto key = Reader(message.body.span()).get<std::uint64_t>();
  const Lock lock(mutex_);
  const Frame* frame = top_;
  while (frame != nullptr && frame->order_.team_key != key) frame = frame->below_;
  if (frame != nullptr || key > last_team_key_) deliver(std::move(message));
}

const EntryPoint& Worker::entry(FunctionId function) {
  while (entries_.size() <= function) entries_.push_back(entry_of(static_cast<FunctionId>(entries_.size())));
  return entries_[function];
}

void Worker::flush() {
  {
    const Lock lock(mutex_);
    if (outbox_.body.empty()) return;
  }
  const Lock lock = node().lock();
  before_send();
  node().pump();
}

void Worker::before_send() {
  Lock lock(mutex_);
  if (outbox_.body.empty()) return;
  Message message = std::exchange(outbox_, {});
  lock.unlock();
  message.from = address();
  node().send(std::move(message));
}

void Worker::receive(Message& message) {
  if (message.channel == Channel::team) return deliver_to_team(std::move(message));
  if (message.channel != Channel::tasks) return deliver(std::move(message));
  auto batch = std::make_shared<Batch>();
  batch->message = std::move(message);
  constexpr std::size_t smallest_order = 24;
  batch->orders.reserve(batch->message.body.size() / smallest_order);
  std::vector<AttemptId> stops;
  for (MessageReader in(batch->message); in.remaining() > 0;) {
    const auto record = in.get<Record>();
    const auto id = in.get<std::uint64_t>();
    if (record == Record::order) {
      batch->orders.push_back(Order::read(id, in));
    } else if (record == Record::stop) {
      stops.push_back(id);
    } else {
      nest_.add_notice(record, id, in);
    }
  }
  {
    const Lock lock(mutex_);
    if (!batch->orders.empty()) queue_.push_back(std::move(batch));
    if (!stops.empty()) stop(stops);
  }
  if (!stops.empty()) before_send();
  node().attend();
  bell_.ring();
}

template <class Predicate>
bool Worker::give_back(Predicate unwanted) {
  bool any = false;
  for (const auto& batch : queue_) {
    // Frames refer to the orders before `next`, and those do not move.
    const auto unstarted = batch->orders.begin() + static_cast<std::ptrdiff_t>(batch->next);
    const auto end = std::remove_if(unstarted, batch->orders.end(), [&](const Order& order) {
      // A team starts on all of its members or on none.
      if (!order.team.empty() || !unwanted(*batch, order)) return false;
      put_record(outbox_, Record::returned, order.attempt);
      return any = true;
    });
    batch->orders.erase(end, batch->orders.end());
  }
  std::erase_if(queue_, [](const auto& batch) { return batch->next == batch->orders.size(); });
  return any;
}

void Worker::stop(std::vector<AttemptId>& attempts) {
  std::ranges::sort(attempts);
  const auto is_stopped = [&](const Order& order) {
    return std::ranges::binary_search(attempts, order.attempt);
  };
  give_back([&](const Batch& /*batch*/, const Order& order) { return is_stopped(order); });
  for (const auto& batch : queue_) {
    for (Order& order : std::span(batch->orders).subspan(batch->next)) {
      if (!is_stopped(order)) continue;
      order.stopped = true;
      put_record(outbox_, Record::started, order.attempt);
    }
  }
  for (Frame* frame = top_; frame != nullptr; frame = frame->below_) {
    if (!is_stopped(frame->order_)) continue;
    frame->stop_ = true;
    if (const std::uint64_t awaited = frame->awaited_) put_record(outbox_, Record::cancel, awaited);
    if (frame->count > 0) frame->give_back_unstarted();
    put_record(outbox_, Record::started, frame->order_.attempt);
  }
}

bool Worker::clear_for_wait() {
  if (top_->has_items_left()) {
    top_->give_back_unstarted();
    top_->ship_finished();
  }
  const AttemptId host = top_->order_.attempt;
  return give_back([&](const Batch& /*batch*/, const Order& order) { return order.host != host; });
}

Nanos Worker::tick(Nanos time) {
  Lock lock(mutex_);
  bool watching = top_ == nullptr && !queue_.empty();
  if (top_ != nullptr && time - top_->batch_->begun <= overdue) {
    watching = true;
  } else if (top_ != nullptr) {
    give_back([&](Batch& batch, const Order& order) {
      batch.noticed = std::min(batch.noticed, time);
      if (order.host == no_attempt) return order.movable;
      watching = true;
      return time - batch.noticed > overdue_for_host;
    });
    if (top_->has_items_left()) {
      if (top_->order_.movable) top_->give_back_unstarted();
      top_->ship_finished();
      watching = watching || top_->has_items_left();
    }
    if (!std::exchange(top_->stall_reported_, true))
      put_record(outbox_, Record::stalled, top_->order_.attempt);
  }
  lock.unlock();
  before_send();
  return watching ? time + 1ms : never;
}

void Worker::forbid_repeat() {
  if (const Lock lock(mutex_); top_ == nullptr || !top_->report_unrepeatable()) return;
  before_send();
}

void Worker::released(std::uint64_t value) {
  if (locals_.release(value)) bell_.ring();
}

}  // namespace drover::detail
