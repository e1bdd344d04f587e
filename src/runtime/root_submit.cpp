// New tasks, from the driver and from other tasks.

#include <algorithm>

#include "runtime/nest.hpp"
#include "runtime/root.hpp"

namespace drover::detail {

scheduler::Kind& Root::kind_of(FunctionId function, std::uintptr_t address) {
  const std::pair key(function, address);
  if (last_kind_ == nullptr || last_kind_->first != key) last_kind_ = &*kinds_.try_emplace(key).first;
  return last_kind_->second;
}

void Root::check_call(const Call& call, const TaskOptions* options) const {
  if (call.function >= functions_at_start_ && node_.sends_values()) {
    throw Error(
        "this task is in a library that was loaded after run began. Load it on every rank before run.");
  }
  const auto check_future = [this](const TaskRef& task) {
    if (task.checked().anchor == anchor_.get()) return;
    static_cast<void>(task.get()->anchor->checked());
    throw Error("a future from one pool was passed to another. Pass its get() instead.");
  };
  if (!call.arguments.handles.empty()) node_.values().check_own(call.arguments.handles);
  std::ranges::for_each(call.inputs, check_future);
  if (options == nullptr) return;
  check_options(*options, static_cast<int>(roster().workers().size()));
  for (const Prerequisite& prerequisite : options->after) {
    const Prerequisite::Target& target = Access::handle(prerequisite);
    if (target.owner.value) {
      node_.values().check_own({target.owner.value});
    } else {
      check_future(target.task);
    }
  }
}

void Root::collect_gates(std::span<const TaskRef> inputs, std::span<const Prerequisite> after, Gates& gates) {
  const auto add_task = [&](const TaskRef& ref) {
    auto& task = static_cast<Task&>(*ref.get());
    if (!task.ended()) {
      gates.list.push_back(&scheduler::Scheduler::gate_of(task));
    } else if (task.failed() && !gates.failed) {
      gates.failed.emplace();
      gates.failed->state = scheduler::Gate::State::failed;
      gates.failed->fault = task.fault();
      gates.list.push_back(&*gates.failed);
    }
  };
  std::ranges::for_each(inputs, add_task);
  for (const Prerequisite& prerequisite : after) {
    const Prerequisite::Target& target = Access::handle(prerequisite);
    if (!target.owner.value) {
      add_task(target.task);
    } else if (Service* service = node_.service(static_cast<Channel>(target.channel))) {
      gates.list.push_back(&service->gate(*target.owner.value, target.index));
    } else {
      throw_garbled("it names a gate of no service");
    }
  }
}

/// The task has two references counted: the scheduler's, and one for the caller to adopt.
Task& Root::make_task(Call& call, const TaskOptions* options, bool inline_result, Origin origin) {
  auto* task = new (anchor_->slab.take(sizeof(Task))) Task;
  task->id = origin.id;
  task->anchor = anchor_.get();
  task->references.store(2, std::memory_order_relaxed);
  task->inline_result = inline_result;
  task->function = call.function;
  task->kind = &kind_of(call.function, reinterpret_cast<std::uintptr_t>(call.address));
  Writer& arguments = call.arguments;
  if (options == nullptr && !origin.store && origin.worker < 0 && call.inputs.empty() &&
      arguments.handles.empty() && arguments.size() <= task->small.size()) {
    std::ranges::copy(arguments.span(), task->small.begin());
    task->small_size = static_cast<std::uint8_t>(arguments.size());
    return *task;
  }

  task->cargo = std::make_unique<Task::Cargo>();
  Task::Cargo& cargo = *task->cargo;
  cargo.handles = std::move(arguments.handles);
  cargo.arguments = arguments.size() < Message::smallest_payload ? Bytes::copy_of(arguments.span())
                                                                 : Bytes(std::move(arguments));
  cargo.store = std::move(origin.store);
  cargo.submitter = origin.worker;
  for (const TaskRef& input : call.inputs) {
    cargo.handles.push_back(static_cast<Task*>(input.get())->output(node_.values()));
  }
  if (options != nullptr) {
    task->adopt(*options);
    cargo.name = options->name;
    for (const Prerequisite& prerequisite : options->after) {
      if (const auto& owner = Access::handle(prerequisite).owner.value) cargo.handles.push_back(owner);
    }
  }
  return *task;
}

void Root::start_task(Task& task, const Call& call, const TaskOptions* options, AttemptId parent) {
  const auto start = [&](std::span<scheduler::Gate* const> gates) {
    ++outstanding_;
    ++counts_.submitted;
    if (task.reportable) ++reportable_pending_;
    schedule(task, gates, parent);
  };
  if (!task.cargo) return start({});
  Gates gates;
  try {
    collect_gates(call.inputs,
                  options != nullptr ? std::span(options->after) : std::span<const Prerequisite>(), gates);
  } catch (...) {
    task.on_retire();
    throw;
  }
  start(gates.list);
}

TaskRef Root::nested_task(std::uint64_t id) const {
  const auto found = nested_.find(id);
  if (found == nested_.end()) throw_garbled("it names a nested task that does not exist");
  return found->second;
}

void Root::submit_nested(AttemptId parent, int worker, MessageReader& in) {
  Reader description(in.blob().bytes);
  auto nested = decode<NestedCall>(description);
  auto* submitter = static_cast<Work*>(scheduler_.job_of(parent));
  if (submitter == nullptr) throw_garbled("a task that is not running submitted another");

  Call call;
  call.function = nested.function;
  call.address = reinterpret_cast<CodeAddress>(nested.address);
  call.arguments.write(in.blob().bytes);
  for (const std::uint64_t id : nested.inputs) call.inputs.push_back(nested_task(id));
  TaskOptions options{.name = std::move(nested.name),
                      .version = std::move(nested.version),
                      .priority = nested.priority,
                      .retries = nested.retries,
                      .timeout = nested.timeout,
                      .worker = nested.worker,
                      .team = nested.team};
  check_options(options, static_cast<int>(roster().workers().size()));

  std::optional<Mishap> refusal;
  try {
    for (const std::uint64_t id : nested.handles) call.arguments.handles.push_back(node_.values().find(id));
    for (const NestedCall::Need& need : nested.after) {
      Prerequisite::Target target{.channel = static_cast<std::uint8_t>(need.channel), .index = need.index};
      if (need.task != 0) {
        target.task = nested_task(need.task);
      } else {
        target.owner = {node_.values().find(need.owner)};
      }
      options.after.push_back(Access::make<Prerequisite>(std::move(target)));
    }
  } catch (const Error& error) {
    refusal = {.text = std::string("could not be submitted: ") + error.what()};
  }

  Task& task = make_task(call, &options, nested.inline_result, {nested.id, submitter->store(), worker});
  nested_[task.id] = TaskRef::adopt(&task);
  if (memo_ != nullptr) task.enrol(&options, submitter, nested.item);
  trace_descent(task, *submitter, nested.item);
  const bool unwanted = cancelling_ || submitter->cancel_requested;
  if (const Mishap* crash = recall_crash(task)) refusal = *crash;
  start_task(task, call, &options, parent);
  if (refusal && !task.ended()) {
    task.mishap = std::make_unique<Mishap>(*refusal);
    scheduler_.abandon(task);
  } else if (unwanted) {
    scheduler_.cancel(task);
  }
}

}  // namespace drover::detail
