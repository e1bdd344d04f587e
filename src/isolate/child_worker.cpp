#include "isolate/child_worker.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include "array/protocol.hpp"
#include "runtime/records.hpp"
#include "runtime/value.hpp"
#include "wire/registry.hpp"

namespace drover::detail {
namespace {

/// Killing a child costs its locals and the tasks that wait beneath. So an item of a map, or a nested task,
/// gets this long to end by itself.
constexpr Nanos grace_before_kill = 200ms;
/// A stopped attempt that has not started by now has been given back, or had ended.
constexpr Nanos stop_remembered = 2s;
/// How long a child may take to destroy its locals when the pool ends.
constexpr Nanos time_to_close = 10s;
constexpr int most_stillborn = 20;

}  // namespace

ChildWorker::ChildWorker(Node& node, int slot, WorkerSetup placement,
                         std::shared_ptr<const ForkHelper> helper)
    : node_(node),
      setup_{node.roster().processes(), {node.process(), slot}, placement},
      helper_(std::move(helper)),
      memory_(memfd_create("drover-trail", MFD_CLOEXEC), "memfd_create"),
      trail_(map_trail(memory_)) {
  start_child();
  thread_.emplace(fmt::format("drover-parent-{}", slot), [this] { supervise(); });
}

ChildWorker::~ChildWorker() {
  Lock lock = node_.lock();
  closing_ = true;
  answered_.ring();
  child_->link.close();
  lock.unlock();
  for (const Nanos limit = now() + time_to_close; !closed_.has_rung() && now() < limit;)
    closed_.sleep_until(limit);
  child_->process.kill();
  thread_.reset();
}

void ChildWorker::start_child() {
  child_ = std::make_unique<Child>(helper_->spawn(memory_));
  Writer setup;
  encode(setup, setup_);
  child_->link.send({.body = std::move(setup)});
  for (int process = 0; process < std::ssize(setup_.processes); ++process) {
    if (node_.is_lost(process)) lost(process);
  }
}

void ChildWorker::supervise() {
  for (;;) {
    std::string garbled;
    try {
      child_->link.run([this](Message&& message) { pass_on(std::move(message)); },
                       child_->process.lifeline.get());
    } catch (...) {
      garbled = "crashed: its process sent " + describe_current_exception();
    }
    // It may have closed its socket and lived. One that is dying already keeps its own cause.
    if (const Lock lock = node_.lock(); !closing_) child_->process.kill();
    const std::string how = child_->process.await_end();
    await_transfers();
    const Lock lock = node_.lock();
    if (closing_) return closed_.ring();
    try {
      report_crash(garbled.empty() ? how : garbled);
    } catch (const Error& error) {
      node_.abort(error.what());
    }
  }
}

/// A dead child's write must land before its death is known, or it could undo what is written after that.
void ChildWorker::await_transfers() {
  node_.wait(answered_, [this] {
    const Lock lock = node_.lock();
    std::erase_if(asked_, [this](int process) { return node_.is_lost(process); });
    return asked_.empty() || closing_;
  });
}

void ChildWorker::report_crash(const std::string& how) {
  std::vector<CrashStep> stack;
  for (Trail::Step& step : trail_->steps) {
    if (const AttemptId attempt = step.attempt.exchange(no_attempt))
      stack.push_back({attempt == Trail::doomed ? child_->killed_for : attempt, step.item});
  }
  stillborn_ = stack.empty() ? stillborn_ + 1 : 0;
  if (stillborn_ > most_stillborn)
    throw Error("child processes keep dying before they run a task. The last one " + how);
  stops_.clear();
  start_child();
  if (std::exchange(awaits_reset_, true)) return;

  Writer steps;
  encode(steps, stack);
  Message message{.from = setup_.address};
  put_record(message, Record::crashed, no_attempt);
  message.put_text(how);
  message.take_blob(steps);
  node_.send(std::move(message));
  node_.pump();
}

void ChildWorker::pass_on(Message&& message) {
  const Lock lock = node_.lock();
  stillborn_ = 0;
  if (message.channel != Channel::values) {
    message.from = setup_.address;
    if (message.channel == Channel::array && asks_for_transfers(message)) asked_.insert(message.to.process);
    node_.send(std::move(message));
    node_.pump();
    return;
  }
  const auto id = Reader(message.body.span()).get<std::uint64_t>();
  Message reply{.to = setup_.address, .channel = Channel::values};
  if (const std::shared_ptr<Value> value = node_.values().try_find(id)) {
    reply.put_blob(value->bytes());
    child_->values.insert(id);
  }
  child_->link.send(std::move(reply));
}

void ChildWorker::receive(Message& message) {
  if (message.channel == Channel::array && asked_.extract(message.from.process)) answered_.ring();
  if (message.channel != Channel::control) {
    if (!awaits_reset_) return child_->link.send(std::move(message));
    if (message.channel == Channel::team) early_.push_back(std::move(message));
  } else if (message.body.empty()) {
    awaits_reset_ = false;
    for (Message& early : std::exchange(early_, {})) child_->link.send(std::move(early));
  } else {
    stops_.emplace(Reader(message.body.span()).get<AttemptId>(), now());
    node_.attend();
  }
}

Nanos ChildWorker::tick(Nanos time) {
  if (stops_.empty() || child_->killed_for != no_attempt) return never;
  for (Trail::Step& step : trail_->steps) {
    AttemptId attempt = step.attempt;
    if (attempt == no_attempt) break;
    const auto stop = stops_.find(attempt);
    if (stop == stops_.end()) continue;
    const bool alone = &step == trail_->steps.data() && !step.is_slice;
    if ((alone || time - stop->second > grace_before_kill) &&
        step.attempt.compare_exchange_strong(attempt, Trail::doomed)) {
      child_->killed_for = attempt;
      child_->process.kill();
      return never;
    }
  }
  std::erase_if(stops_, [&](const auto& stop) { return time - stop.second > stop_remembered; });
  return time + 10ms;
}

void ChildWorker::released(std::uint64_t value) {
  if (child_->values.erase(value) == 0) return;
  Message message{.to = {.process = node_.process()}, .channel = Channel::values};
  ValueTable::put_release(message, value);
  child_->link.send(std::move(message));
}

void ChildWorker::lost(int process) {
  answered_.ring();
  Message message{.channel = Channel::control};
  message.body.put(process);
  child_->link.send(std::move(message));
}

}  // namespace drover::detail
