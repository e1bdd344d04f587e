#include "runtime/feeder.hpp"

#include <algorithm>

#include "runtime/root.hpp"

namespace drover::detail {
namespace {

constexpr std::size_t block_bytes = std::size_t{256} << 10U;
/// Items wait in a block until it is full, so a slow range gets small blocks.
constexpr Nanos block_time = 200us;
/// How long the call to `map` may read ahead once every worker has an item.
constexpr Nanos start_time = 2ms;

}  // namespace

std::shared_ptr<Value> share_recipe(ValueTable& values, Call& call) {
  call.arguments.put(call.function);
  std::shared_ptr<Value> recipe = values.share(std::move(call.arguments));
  recipe->role = Value::Role::recipe;
  return recipe;
}

Feeder::Feeder(Root& root, StreamPlan&& plan, const TaskOptions& options)
    : anchor_(root.anchor()), source_(std::move(plan.source)) {
  root.check_call(plan.setup, &options);
  ValueTable& values = root.node().values();
  std::shared_ptr<Value> store = root.store().snapshot(values);
  Lock lock = root.guard();
  root.check_running();
  for (const TaskRef& input : plan.setup.inputs) {
    plan.setup.arguments.handles.push_back(static_cast<Task*>(input.get())->output(values));
  }
  // A gate that does not exist is an error here, and not later inside a service.
  Gates gates;
  root.collect_gates({}, options.after, gates);
  std::shared_ptr<Value> setup = share_recipe(values, plan.setup);
  flow_ = std::make_shared<Flow>(root, plan, options, std::move(setup), std::move(store));
  root.add_flow(flow_);

  const Nanos until = now() + start_time;
  for (std::size_t fed = 0;
       flow_->appetite() > 0 && (fed < root.roster().workers().size() || now() < until);) {
    fed += feed(root, lock);
  }
}

Feeder::~Feeder() {
  auto* root = static_cast<Root*>(anchor_->host.load());
  if (root == nullptr) return;
  const Lock lock = root->guard();
  flow_->cancel();
  root->node().settle();
}

std::size_t Feeder::feed(Root& root, Lock& lock) {
  const std::size_t wanted = std::min<std::size_t>(block_items_, flow_->appetite());
  lock.unlock();
  const Nanos start = now();
  Block block;
  bool more = false;
  try {
    more = source_->cut(block, wanted, block_bytes);
    root.node().values().check_own(block.bytes.handles);
  } catch (...) {
    source_error_ = std::current_exception();
    more = false;
    if (!block.bytes.handles.empty()) block.count = 0;
  }
  const std::size_t count = block.count;
  source_is_slow_ = now() - start > block_time;
  block_items_ = source_is_slow_ ? count / 2 + 1 : std::max(block_items_, 2 * count);
  lock.lock();
  flow_->add(std::move(block));
  if (!more) flow_->end_input();
  root.node().pump();
  root.node().attend();
  return count;
}

bool Feeder::next(Run& run) {
  auto& root = static_cast<Root&>(anchor_->checked());
  run = {};
  for (;;) {
    root.wait([&] { return flow_->has_news() || flow_->appetite() > 0; },
              {.what = "for the next item of a map"});
    Lock lock = root.guard();
    if (flow_->appetite() > 0 && !(source_is_slow_ && flow_->has_news())) feed(root, lock);
    if (!flow_->has_news()) continue;
    const bool found = flow_->take(run);
    root.node().pump();
    if (!found && source_error_) std::rethrow_exception(std::exchange(source_error_, nullptr));
    return found;
  }
}

}  // namespace drover::detail
