#include "launch/engine.hpp"

#include <fmt/core.h>

#include <limits>

#include "launch/handshake.hpp"
#include "launch/machine.hpp"
#include "runtime/root.hpp"
#include "runtime/worker.hpp"
#include "wire/registry.hpp"

namespace drover::detail {
namespace {

constexpr int status_failed = 1;

}  // namespace

/// Carries the end of a run, with its status, from the root to the other processes.
class Engine::Control final : public Service {
 public:
  explicit Control(Node& node) : node_(node) {}

  void receive(Message& message) override {
    status_ = Reader(message.body.span()).get<int>();
    bell_.ring();
  }

  void announce(int status) {
    const Lock lock = node_.lock();
    node_.settle();
    for (int process = 1; process < std::ssize(node_.roster().processes()); ++process) {
      Message message{.to = {.process = process}, .channel = Channel::control};
      message.body.put(status);
      node_.send(std::move(message));
    }
  }

  int await() {
    const auto ended = [&] {
      const Lock lock = node_.lock();
      return status_.has_value();
    };
    // If this is the only thread that may touch MPI, it polls for all. Otherwise it stays out of the way.
    if (node_.network()->shared_by_threads()) {
      for (bell_.clear(); !ended(); bell_.clear()) bell_.sleep_until(never);
    } else {
      node_.wait(bell_, ended);
    }
    const Lock lock = node_.lock();
    return *std::exchange(status_, std::nullopt);
  }

 private:
  Node& node_;
  Bell bell_;
  std::optional<int> status_;
};

Engine::Engine(const Config& config, std::unique_ptr<Network> network) {
  can_fence_all_threads();
  Agreement agreement = shake_hands(config, network.get());
  const Config& settings = agreement.config;
  const bool launched = network != nullptr;
  node_ = std::make_unique<Node>(std::move(agreement.roster), std::move(network), usable_cores());
  if (settings.longest_sleep) node_->set_longest_nap(to_nanos(*settings.longest_sleep));
  control_ = &node_->add_service(Channel::control, std::make_shared<Control>(*node_));
  add_services(*node_, settings);
  if (node_->process() == 0) {
    node_->add_service(
        Channel::tasks,
        std::make_shared<Root>(*node_, settings.schedule.value_or(Schedule::first_free),
                               settings.max_pending.value_or(std::numeric_limits<std::size_t>::max())));
  }
  try {
    const int workers = node_->roster().processes()[node_->process()].workers;
    const std::function<void()> prepare = worker_preparation(workers, settings.nice.value_or(0), launched);
    for (int slot = 0; slot < workers; ++slot)
      node_->add_worker(std::make_unique<Worker>(*node_, slot, prepare));
    node_->start();
  } catch (const Error& error) {
    // The other ranks know nothing of this, and would wait for ever.
    if (node_->roster().processes().size() > 1) node_->abort(error.what());
    throw;
  }
}

Engine::~Engine() {
  if (Root* root = node_->root()) root->close();
}

int Engine::run(DriverRef driver) {
  if (std::exchange(running_, true)) {
    throw Error("a session was run from inside its own driver. Use the pool that the driver was given.");
  }
  Network* network = node_->network();
  if (network != nullptr) {
    const Lock lock = node_->lock();
    node_->set_online(true);
  }
  const int status = node_->process() == 0 ? drive(driver) : control_->await();
  if (network != nullptr) {
    if (node_->process() == 0) control_->announce(status);
    const Lock lock = node_->lock();
    node_->set_online(false);
    try {
      network->drain();
    } catch (const Error& error) {
      node_->abort(error.what());
    }
  }
  running_ = false;
  return status;
}

int Engine::drive(DriverRef driver) {
  Root& root = *node_->root();
  Pool pool = Access::make<Pool>(root);
  int status = 0;
  try {
    status = driver(pool);
  } catch (...) {
    report("the driver threw " + describe_current_exception());
    root.abandon(status_failed);
    return status_failed;
  }
  return root.finish() || status != 0 ? status : status_failed;
}

}  // namespace drover::detail
