#include <drover/this_task.hpp>

#include "runtime/node.hpp"
#include "runtime/store.hpp"
#include "runtime/worker.hpp"

namespace drover {

const WorkerInfo& this_task::worker() {
  return detail::Worker::current_frame("this_task::worker").worker().info();
}

int this_task::attempt() {
  return detail::Worker::current_frame("this_task::attempt").order().attempt_number;
}

bool this_task::stop_requested() {
  return detail::Worker::current_frame("this_task::stop_requested").stop_requested();
}

namespace detail {

Submitter& nested_submitter() { return Worker::current_frame("this_task::submit").worker().nest(); }

const Handle& fetch_stored(std::string_view key, const std::type_info& type) {
  const Frame& frame = Worker::current_frame("this_task::fetch");
  const std::uint64_t id = frame.order().store;
  // The root keeps the snapshot, and so all that it refers to, until the task has ended.
  return Store::fetch({id != 0 ? frame.worker().node().values().find(id) : nullptr}, key, type);
}

void* lease_local(const Handle& recipe) {
  if (!recipe.value) throw Error("an empty Local was passed to a task. Get one from pool.local first.");
  return Worker::current_frame("a Local").worker().lease(*recipe.value);
}

}  // namespace detail
}  // namespace drover
