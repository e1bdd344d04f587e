#include <drover/pool.hpp>

#include <fmt/core.h>

#include "launch/engine.hpp"
#include "runtime/feeder.hpp"
#include "runtime/root.hpp"

namespace drover {

Pool::Pool() : Pool(Config{}) {}

Pool::Pool(const Config& config)
    : engine_(std::make_shared<detail::Engine>(config, nullptr)), anchor_(engine_->node().root()->anchor()) {}

Pool::Pool(detail::Root& root) noexcept : anchor_(root.anchor()) {}
Pool::Pool(Pool&& other) noexcept = default;
Pool& Pool::operator=(Pool&& other) noexcept = default;
Pool::~Pool() = default;

detail::Root& Pool::root() const {
  if (!anchor_)
    throw Error("a Pool was used after it had been moved from. Use the one that it was moved to.");
  return static_cast<detail::Root&>(anchor_->checked());
}

detail::Submitter& Pool::submitter() const { return root(); }

std::unique_ptr<detail::Stream> Pool::start(detail::StreamPlan&& plan, const TaskOptions& options) {
  return std::make_unique<detail::Feeder>(root(), std::move(plan), options);
}

std::vector<detail::TaskRef> Pool::run_everywhere(const detail::Call& call, bool inline_result) {
  return root().submit_everywhere(call, inline_result);
}

detail::Handle Pool::share_bytes(detail::Writer&& bytes) {
  return {root().node().values().share(std::move(bytes))};
}

detail::Handle Pool::share_recipe(detail::Call&& call) {
  root().check_call(call, nullptr);
  return {detail::share_recipe(root().node().values(), call)};
}

void Pool::store_handle(const std::string& key, const detail::Handle& value, const std::type_info& type) {
  if (!value.value) throw Error(fmt::format("an empty Shared was stored under \"{}\". Store a value.", key));
  root().node().values().check_own({value.value});
  root().store().put(key, value, type);
}

void Pool::on_lost(std::function<void(const LostRank&)> callback) { root().on_lost(std::move(callback)); }
bool Pool::wait_one() { return root().wait_one(); }
bool Pool::wait_one_for(Seconds limit) { return root().wait_one(detail::now() + detail::to_nanos(limit)); }
void Pool::wait_all() { root().wait_all(); }
void Pool::cancel_all() { root().cancel_all(); }
std::size_t Pool::outstanding() const { return root().outstanding(); }
Stats Pool::stats() const { return root().stats(); }
int Pool::workers() const { return static_cast<int>(root().roster().workers().size()); }
Schedule Pool::schedule() const { return root().schedule(); }

const WorkerInfo& Pool::worker(int id) const {
  if (id < 0 || id >= workers()) {
    throw Error(fmt::format("there is no worker {}: this pool has workers 0 to {}.", id, workers() - 1));
  }
  return root().roster().workers()[id];
}

}  // namespace drover
