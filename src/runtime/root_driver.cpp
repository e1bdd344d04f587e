// What the driver's thread does: submit, wait, and run callbacks.

#include "runtime/flow.hpp"
#include "runtime/root.hpp"
#include "runtime/worker.hpp"

namespace drover::detail {

void Root::check_caller() const {
  const Worker* worker = Worker::current();
  if (worker != nullptr && &worker->node() == &node_) {
    throw Error(
        "the driver's pool, or one of its futures, was used inside a task. Use this_task::submit there, and "
        "pass futures as arguments.");
  }
}

void Root::check_running() const {
  if (stopped_by_ != nullptr && !ending_) throw Stopped(stopped_by_);
}

Schedule Root::schedule() const noexcept {
  return scheduler_.round_robin() ? Schedule::round_robin : Schedule::first_free;
}

TaskRef Root::submit(Call&& call, const TaskOptions* options, bool inline_result) {
  check_call(call, options);
  std::shared_ptr<Value> store = store_.snapshot(node_.values());
  Lock lock = node_.lock();
  check_running();
  if (outstanding_ >= max_pending_) {
    wait(lock, [&] { return outstanding_ < max_pending_; },
         {.what = "in submit, for fewer than max_pending tasks"});
  }
  if (chronicle_) chronicle_->begin_work();
  Task& task = make_task(call, options, inline_result, {++tasks_, std::move(store)});
  TaskRef ref = TaskRef::adopt(&task);
  task.reportable = true;
  if (memo_ != nullptr) task.enrol(options);
  const double estimate = task.kind->nanos_per_item;
  start_task(task, call, options, no_attempt);

  // A task that is shorter than a message waits a moment for others to share one. If the driver stops
  // submitting, its next wait or the service thread sends them.
  constexpr double message_nanos = 3000;
  const bool worth_a_message = scheduler_.has_idle_worker() && (estimate < 0 || estimate > message_nanos);
  if (pump_is_due()) {
    node_.pump();
    pumped_at_ = now();
  } else if (worth_a_message) {
    node_.settle();
  }
  if (chronicle_) chronicle_->end_work();
  node_.attend();
  return ref;
}

/// Reading the clock costs a tenth of a submission, so in a burst of them only every few do.
bool Root::pump_is_due() noexcept {
  constexpr Nanos pump_period = 20us;
  constexpr int between_readings = 8;
  if (submits_unclocked_ > 0) return --submits_unclocked_, false;
  const Nanos time = now();
  if (time - std::exchange(clocked_at_, time) < pump_period) submits_unclocked_ = between_readings - 1;
  return time - pumped_at_ > pump_period;
}

std::vector<TaskRef> Root::submit_everywhere(const Call& call, bool inline_result) {
  check_call(call, nullptr);
  const std::shared_ptr<Value> store = store_.snapshot(node_.values());
  Lock lock = node_.lock();
  check_running();
  std::vector<TaskRef> tasks;
  pump_for_poll();
  for (const WorkerInfo& worker : roster().workers()) {
    // With no worker left, the tasks fail and say so.
    if (node_.is_lost(worker.rank) && scheduler_.workers_alive() > 0) continue;
    Call copy{.function = call.function, .address = call.address, .arguments = {}, .inputs = call.inputs};
    copy.arguments.write(call.arguments.span());
    copy.arguments.handles = call.arguments.handles;
    const TaskOptions options{.name = "everywhere", .worker = worker.id};
    Task& task = make_task(copy, &options, inline_result, {++tasks_, store});
    tasks.push_back(TaskRef::adopt(&task));
    start_task(task, copy, &options, no_attempt);
  }
  std::size_t ended = 0;
  const auto all_ended = [&] {
    while (ended < tasks.size() && tasks[ended].get()->ended()) ++ended;
    return ended == tasks.size();
  };
  wait(lock, all_ended, {.what = "in everywhere"});
  const TaskError* first = nullptr;
  for (const TaskRef& task : tasks | std::views::reverse) {
    if (task.get()->failed()) first = &look_at(*task.get()->fault());
  }
  if (first != nullptr) throw TaskError(*first);
  return tasks;
}

bool Root::wait(Condition done, const Wait& how) {
  Lock lock = node_.lock();
  return wait(lock, done, how);
}

bool Root::wait(Lock& lock, Condition done, const Wait& how) {
  const bool wants_callbacks = how.helps && !in_callback_ && !ending_;
  const auto over = [&] { return done() || (stopped_by_ != nullptr && !ending_); };
  // Where no core is spare, waking the driver displaces a worker. So it takes results a few at a time.
  constexpr Nanos patience = 2ms;
  bool patient = workers_have_plenty() && !node_.has_spare_core();
  for (bool in_time = true;; patient = false) {
    check_running();
    const bool was_done = done();
    // Only those that are due now, or callbacks that keep submitting would never let this return.
    std::size_t left = wants_callbacks ? due_.size() : 0;
    if (left == 0 && (was_done || !in_time)) return was_done;
    for (; left > 0 && !due_.empty(); --left) run_callback(lock);
    if (was_done && done()) return true;
    if (!in_time) return done();

    Waiter waiter{over, how, wants_callbacks, patient};
    bell_.clear();
    waiter_ = &waiter;
    node_.settle();
    if (!bell_.has_rung()) {
      lock.unlock();
      node_.idle(bell_, patient ? std::min(how.deadline, now() + patience) : how.deadline);
      lock.lock();
    }
    in_time = how.deadline == never || now() < how.deadline;
    waiter_ = nullptr;
    if (waiter.deadlock) throw TaskError(look_at(*waiter.deadlock));
  }
}

/// Runs the first callback that is due, without the lock.
void Root::run_callback(Lock& lock) {
  std::unique_ptr<Callback> callback = std::move(due_.front().callback);
  due_.pop_front();
  --callbacks_left_;
  needs_driver_ = !due_.empty() || stopped_by_ != nullptr;
  in_callback_ = true;
  lock.unlock();
  std::exception_ptr thrown;
  try {
    callback->run();
  } catch (...) {
    thrown = std::current_exception();
  }
  callback.reset();
  lock.lock();
  in_callback_ = false;
  if (thrown) std::rethrow_exception(thrown);
}

void Root::on_done(TaskState& task, std::unique_ptr<Callback> callback) {
  const Lock lock = node_.lock();
  ++callbacks_left_;
  if (!task.ended()) return task.edit_rare().callbacks.push_back(std::move(callback));
  due_.push_back({&task, std::move(callback)});
  needs_driver_ = true;
}

bool Root::wait_one(Nanos deadline) {
  Lock lock = node_.lock();
  const auto has_callback = [&] { return !in_callback_ && !due_.empty(); };
  const auto is_late = [&] { return deadline != never && now() >= deadline; };
  for (;;) {
    wait(lock, [&] { return reportable_ended_ > 0 || reportable_pending_ == 0 || has_callback(); },
         {.deadline = deadline, .what = "in wait_one", .helps = false});
    // What belongs to no task, or to one that has been taken already, runs on the way.
    while (has_callback() && (due_.front().task == nullptr || reportable_ended_ == 0)) {
      run_callback(lock);
      if (is_late()) return false;
    }
    if (reportable_ended_ > 0) break;
    if (reportable_pending_ == 0 || is_late()) return false;
  }
  --reportable_ended_;
  const TaskState* task = has_callback() ? due_.front().task : nullptr;
  while (has_callback() && due_.front().task == task) run_callback(lock);
  return true;
}

void Root::wait_all() {
  Lock lock = node_.lock();
  wait(lock, [&] { return outstanding_ == 0 && (in_callback_ || due_.empty()); }, {.what = "in wait_all"});
}

void Root::poll() {
  const Lock lock = node_.lock();
  check_running();
  pump_for_poll();
}

void Root::pump_for_poll() {
  polling_ = true;
  node_.pump();
  polling_ = false;
}

std::size_t Root::outstanding() {
  const Lock lock = node_.lock();
  pump_for_poll();
  return outstanding_;
}

void Root::cancel(TaskState& task) {
  const Lock lock = node_.lock();
  scheduler_.cancel(static_cast<Task&>(task));
  node_.settle();
}

int Root::locate(TaskState& task) {
  const Lock lock = node_.lock();
  return static_cast<Task&>(task).pin;
}

void Root::cancel_all() {
  const Lock lock = node_.lock();
  cancel_everything();
  node_.settle();
}

void Root::cancel_everything() {
  for (const auto& flow : flows_) flow->cancel();
  // Latest first, so that each task is cancelled itself, and does not fail for a cancelled dependency.
  std::vector<TaskRef> tasks;
  for (scheduler::Job* job : scheduler_.unassigned()) {
    if (auto* task = dynamic_cast<Task*>(static_cast<Work*>(job))) tasks.emplace_back(task);
  }
  const auto turn = [](const TaskRef& task) { return static_cast<const Task*>(task.get())->turn; };
  std::ranges::sort(tasks, std::greater(), turn);
  for (const TaskRef& task : tasks) scheduler_.cancel(static_cast<Task&>(*task.get()));
  for (const AttemptId id : scheduler_.attempts()) scheduler_.cancel(*scheduler_.job_of(id));
}

}  // namespace drover::detail
