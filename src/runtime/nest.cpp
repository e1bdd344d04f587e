#include "runtime/nest.hpp"

#include <limits>

#include "runtime/node.hpp"
#include "runtime/worker.hpp"

namespace drover::detail {
namespace {

constexpr std::uint64_t not_reported = std::numeric_limits<std::uint64_t>::max();

}  // namespace

struct Nest::Child final : TaskState {
  explicit Child(std::shared_ptr<Anchor> nests) : home(std::move(nests)) { anchor = home.get(); }
  ~Child() override {
    if (Host* host = anchor->host) static_cast<Nest*>(host)->forget(*this);
  }

  std::shared_ptr<Anchor> home;
  int pin = -1;
  mutable bool polled = false;  ///< A wait for it has run out of time.
};

Nest::Nest(Worker& worker)
    : worker_(worker),
      anchor_(std::make_shared<Anchor>(this)),
      first_id_(static_cast<std::uint64_t>(worker.info().id + 1) << task_counter_bits) {}

Nest::~Nest() { anchor_->host = nullptr; }

const Roster& Nest::roster() const noexcept { return worker_.node().roster(); }

void Nest::check_caller() const {
  if (Worker::current() != &worker_ || worker_.frame() == nullptr) {
    throw Error(
        "the future of a nested task was used outside the task that submitted it. Return its result "
        "instead.");
  }
}

void Nest::check_own(const TaskRef& task) const {
  if (task.checked().anchor != anchor_.get()) {
    throw Error(
        "a nested task was given a future from elsewhere. Pass that future to its parent as an argument.");
  }
}

TaskRef Nest::submit(Call&& call, const TaskOptions* options, bool inline_result) {
  worker_.node().values().check_own(call.arguments.handles);
  NestedCall nested;
  nested.item = worker_.top_->first + worker_.top_->item();
  nested.id = first_id_ + (worker_.trail_ != nullptr ? ++worker_.trail_->nested_tasks : ++submitted_);
  nested.function = call.function;
  nested.address = reinterpret_cast<std::uintptr_t>(call.address);
  nested.inline_result = inline_result;
  for (const TaskRef& input : call.inputs) {
    check_own(input);
    nested.inputs.push_back(input.id());
  }
  for (const auto& handle : call.arguments.handles) nested.handles.push_back(handle->id());
  if (options != nullptr) {
    check_options(*options, static_cast<int>(roster().workers().size()));
    nested.name = options->name;
    nested.version = options->version.text();
    nested.priority = options->priority;
    nested.retries = options->retries;
    nested.timeout = options->timeout;
    nested.worker = options->worker;
    nested.team = options->team;
    for (const Prerequisite& prerequisite : options->after) {
      const Prerequisite::Target& target = Access::handle(prerequisite);
      if (target.owner.value) {
        nested.after.push_back({0, target.owner.value->id(), target.index, target.channel});
      } else {
        check_own(target.task);
        nested.after.push_back({target.task.id(), 0, 0, 0});
      }
    }
  }
  Writer description;
  encode(description, nested);

  auto* child = new Child(anchor_);
  TaskRef ref(child);
  child->id = nested.id;
  child->inline_result = inline_result;
  child->pin = nested.worker.value_or(-1);
  {
    const Lock lock(mutex_);
    children_.emplace(child->id, child);
  }
  {
    const Lock lock(worker_.mutex_);
    put_record(worker_.outbox_, Record::submit, worker_.top_->order().attempt);
    worker_.outbox_.take_blob(description);
    worker_.outbox_.take_blob(call.arguments);
  }
  // A burst of submissions shares a message, which leaves with the next wait or the service thread's tick.
  constexpr Nanos burst = 50us;
  if (const Nanos time = now(); time - worker_.flushed_at_ > burst) {
    worker_.flushed_at_ = time;
    worker_.flush();
  } else {
    worker_.node().attend();
  }
  return ref;
}

void Nest::tell_root(Record record, std::uint64_t id) {
  {
    const Lock lock(worker_.mutex_);
    put_record(worker_.outbox_, record, id);
  }
  worker_.flush();
}

void Nest::forget(const Child& child) {
  {
    const Lock lock(mutex_);
    children_.erase(child.id);
  }
  const Lock lock(worker_.mutex_);
  put_record(worker_.outbox_, Record::release, child.id);
  worker_.outbox_.body.put<std::uint8_t>(child.failed() && child.fault()->seen ? 1 : 0);
  worker_.node().attend();
}

void Nest::cancel(TaskState& task) { tell_root(Record::cancel, task.id); }

int Nest::locate(TaskState& task) {
  const int pin = static_cast<Child&>(task).pin;
  if (pin < 0) tell_root(Record::locate, task.id);
  return pin;
}

void Nest::on_done(TaskState& /*task*/, std::unique_ptr<Callback> /*callback*/) {
  throw Error(
      "on_done was called inside a task, but callbacks run only on the driver. Use as_completed here.");
}

void Nest::poll() {
  worker_.flush();
  {
    const Lock lock = worker_.node().lock();
    worker_.node().pump();
  }
  read_notices();
}

bool Nest::wait(Condition done, const Wait& how) {
  Frame& frame = *worker_.top_;
  std::uint64_t reported = not_reported;
  bool prepared = false;
  frame.awaited_ = how.task != nullptr ? how.task->id : 0;
  // A descendant on this stack runs to its end, whatever the limit. So only a task that polls runs any.
  const auto* child = static_cast<const Child*>(how.task);
  const bool helps = how.helps && (how.deadline == never || child == nullptr || child->polled);
  const Nanos since = now();
  const AtExit clear([&] {
    frame.waited_ += now() - since;
    frame.awaited_ = 0;
    frame.saw_stop_ = frame.stop_;
  });
  if (frame.stop_ && how.task != nullptr) tell_root(Record::cancel, how.task->id);
  for (bool in_time = true;;) {
    worker_.bell_.clear();
    read_notices();
    if (done()) return true;
    if (!in_time) break;
    if (!std::exchange(prepared, true)) {
      for (const auto& hook : frame.hooks_) hook->before_wait();
      continue;
    }
    if (helps && help(how, reported)) {
      in_time = how.deadline == never || now() < how.deadline;
    } else {
      worker_.flush();
      worker_.node().count_busy(-1);
      in_time = worker_.node().idle(worker_.bell_, how.deadline);
      worker_.node().count_busy(+1);
    }
  }
  if (child != nullptr) child->polled = true;
  tell_root(Record::resumed, frame.order().attempt);
  return false;
}

bool Nest::help(const Wait& how, std::uint64_t& reported) {
  Lock lock(worker_.mutex_);
  if (worker_.clear_for_wait()) reported = not_reported;
  if (!worker_.queue_.empty()) {
    lock.unlock();
    reported = not_reported;
    Nanos time = now();
    worker_.run_next(time);
    return true;
  }
  if (std::exchange(reported, notices_read_) != notices_read_) {
    put_record(worker_.outbox_, Record::waiting, worker_.top_->order().attempt);
    worker_.outbox_.body.put(Waiting{.notices = notices_read_,
                                     .awaited = how.task != nullptr ? how.task->id : 0,
                                     .depth = worker_.top_->depth_,
                                     .timed = how.deadline != never ? 1 : 0});
  }
  return false;
}

void Nest::add_notice(Record record, std::uint64_t task, MessageReader& in) {
  Notice notice;
  notice.record = record;
  notice.task = task;
  notice.worker = in.get<std::int32_t>();
  if (record == Record::succeeded) {
    notice.result = in.blob().keep();
  } else if (record == Record::broke) {
    const auto kind = in.get<Failure>();
    notice.fault = std::make_shared<Fault>(kind, std::string(in.text()));
  } else if (record != Record::located) {
    throw_garbled("a worker got a record that is not for it");
  }
  const Lock lock(mutex_);
  notices_.push_back(std::move(notice));
  has_notices_.store(true, std::memory_order_release);
}

void Nest::apply_notices() {
  Lock lock(mutex_);
  has_notices_ = false;
  std::vector<Notice> notices = std::exchange(notices_, {});
  lock.unlock();
  for (Notice& notice : notices) {
    ++notices_read_;
    lock.lock();
    const auto found = children_.find(notice.task);
    const TaskRef child(found != children_.end() ? found->second : nullptr);
    lock.unlock();
    if (child.get() == nullptr) continue;
    child.get()->worker = notice.worker;
    if (notice.record == Record::located) continue;
    if (!notice.fault)
      child.get()->set_result({notice.result.span(), &notice.result}, {}, worker_.node().values());
    child.get()->end(std::move(notice.fault), notices_read_);
  }
}

}  // namespace drover::detail
