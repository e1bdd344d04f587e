#include "runtime/work.hpp"

#include "runtime/root.hpp"

namespace drover::detail {

std::string Work::label() const {
  const Extent tasks = extent();
  return work_label(tasks.id, tasks.name, tasks.first.value_or(0), tasks.first ? tasks.count : 0);
}

void Work::adopt(const TaskOptions& options) {
  priority = options.priority;
  pin = options.worker.value_or(scheduler::no_worker);
  if (options.retries > 0) edit_rules().retries = options.retries;
  if (options.timeout) edit_rules().timeout = to_nanos(*options.timeout);
  if (options.team) edit_rules().gang = *options.team;
}

void Work::note(Mishap&& what) {
  if (mishap && mishap->attempt_number == attempt_number) return;
  mishap = std::make_unique<Mishap>(std::move(what));
  mishap->attempt_number = attempt_number;
}

void Task::destroy() noexcept {
  Anchor* const owner = anchor;
  this->~Task();
  if (owner->slab.give_back(this, sizeof(Task))) std::exchange(owner->kept, nullptr);
}

void Task::describe(Order& order, ValueTable& values, int process) {
  order.task = id;
  order.function = function;
  if (!cargo) {
    order.arguments = {std::span(small).first(small_size)};
    return;
  }
  order.arguments = {cargo->arguments.span(), &cargo->arguments};
  order.name = cargo->name;
  for (const auto& handle : cargo->handles) values.send(*handle, process);
  if (cargo->store) {
    order.store = cargo->store->id();
    values.send(*cargo->store, process);
  }
}

void Task::on_start(Root& root, int started_on) {
  if (worker.load(std::memory_order_relaxed) == started_on) return;
  worker.store(started_on, std::memory_order_release);
  if (cargo && cargo->locate) root.notify(*this, Record::located);
}

void Task::on_result(const Blob& result, Handles handles, ValueTable& values) {
  set_result(result, std::move(handles), values);
  has_result = true;
}

void Task::on_end(Root& root, std::shared_ptr<Fault> fault) {
  if (ledger && !fault) remember(*root.memo());
  if (lineage) lineage->make_final(0, 1);
  root.end_task(*this, std::move(fault));
}

void Task::on_retire() {
  cargo.reset();
  rules.reset();
  ledger.reset();
  lineage.reset();
  const TaskRef schedulers = TaskRef::adopt(this);
}

const std::shared_ptr<Value>& Task::output(ValueTable& values) {
  if (!value) {
    value = std::make_shared<Value>(values.shared_from_this(), ValueTable::id_of_result(id));
    if (has_result) value->fill(Bytes::copy_of(std::span(small).first(small_size)), {});
  }
  values.publish(value);
  return value;
}

}  // namespace drover::detail
