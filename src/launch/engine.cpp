#include "launch/engine.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <limits>

#include "isolate/child_worker.hpp"
#include "launch/handshake.hpp"
#include "launch/launcher.hpp"
#include "launch/signals.hpp"
#include "launch/slurm.hpp"
#include "observe/observer.hpp"
#include "runtime/root.hpp"
#include "runtime/worker.hpp"
#include "wire/registry.hpp"

namespace drover::detail {
namespace {

constexpr int status_failed = 1;

/// It lasts as long as the process, and ends when it sees that the process has.
std::shared_ptr<const ForkHelper>& helper_from_before_mpi() {
  static auto* const helper = new std::shared_ptr<const ForkHelper>;
  return *helper;
}

/// Null if it is too late for one.
std::shared_ptr<const ForkHelper> fork_helper() {
  return mpi_has_started() ? helper_from_before_mpi() : std::make_shared<ForkHelper>(child_main);
}

Nanos deadline_of(const Config& settings, int process) {
  std::optional<Seconds> deadline = settings.deadline;
  if (!deadline && settings.journal && process == 0) deadline = slurm_deadline();
  return deadline ? now() + to_nanos(*deadline) : never;
}

}  // namespace

void fork_helper_before_mpi() {
  if (mpi_has_started() || helper_from_before_mpi()) return;
  try {
    helper_from_before_mpi() = fork_helper();
  } catch (const Error&) {  // Only a run that isolates needs it, and that one is then refused.
  }
}

Engine::Engine(const Config& config, std::unique_ptr<Network> network) {
  can_fence_all_threads();
  Agreement agreement = shake_hands(config, network.get(), !mpi_has_started() || helper_from_before_mpi());
  const Config& settings = agreement.config;
  has_journal_ = settings.journal.has_value();
  node_ = std::make_unique<Node>(std::move(agreement.roster), std::move(network), usable_cores());
  try_everywhere(node_->network(), [&] { assemble(settings); });
  if (observer_ != nullptr) observer_->begin_run();
}

void Engine::assemble(const Config& settings) {
  const bool isolated = settings.isolate.value_or(false);
  const bool polls = isolated || (node_->network() != nullptr && !node_->network()->shared_by_threads());
  if (settings.longest_sleep) node_->set_longest_nap(to_nanos(*settings.longest_sleep));
  // Before any service starts a thread.
  const std::shared_ptr<const ForkHelper> helper = isolated ? fork_helper() : nullptr;
  control_ = &node_->add_service(
      Channel::control, std::make_shared<Control>(*node_, deadline_of(settings, node_->process()), polls));
  add_services(*node_, settings);
  if (node_->process() == 0) {
    const std::size_t max_pending = settings.max_pending.value_or(std::numeric_limits<std::size_t>::max());
    node_->add_service(Channel::tasks,
                       std::make_shared<Root>(*node_, settings.schedule.value_or(Schedule::first_free),
                                              max_pending, isolated));
    if (Observer::is_wanted(settings))
      observer_ =
          &node_->add_service(Channel::observer, std::make_shared<Observer>(*node_->root(), settings));
  }
  add_workers(settings, helper);
  node_->start();
}

void Engine::add_workers(const Config& settings, const std::shared_ptr<const ForkHelper>& helper) {
  const WorkerSetup placement{.workers = node_->roster().processes()[node_->process()].workers,
                              .nice = settings.nice.value_or(0),
                              .launched = node_->network() != nullptr && !started_by_srun()};
  for (int slot = 0; slot < placement.workers; ++slot) {
    if (helper) {
      node_->add_worker(std::make_unique<ChildWorker>(*node_, slot, placement, helper));
    } else {
      node_->add_worker(std::make_unique<Worker>(*node_, slot, placement));
    }
  }
}

Engine::~Engine() {
  if (Root* root = node_->root()) {
    root->close();
    node_->end_run();
  }
}

int Engine::run(DriverRef driver) {
  if (std::exchange(running_, true)) {
    throw Error("a session was run from inside its own driver. Use the pool that the driver was given.");
  }
  // Registered after MPI's own clean-up, so that it runs before that.
  [[maybe_unused]] static const int registered = on_exit(end_job_at_exit, nullptr);
  const SignalGuard signals(*node_);
  Network* network = node_->network();
  if (network != nullptr) {
    const Lock lock = node_->lock();
    node_->set_online(true);
  }
  control_->begin_run();
  if (observer_ != nullptr) observer_->begin_run();
  int status = node_->process() == 0 ? drive(driver) : control_->await();
  if (node_->process() == 0) {
    node_->end_run();
    // A service may fail at the very end, while it saves what is left.
    const auto [reason, late_status] = node_->root()->halted();
    if (reason != nullptr && late_status == status_failed && (status == 0 || status == status_stopped))
      status = status_failed;
  }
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
  } catch (const Stopped&) {
    return end_halted(root, 0);
  } catch (...) {
    report("the driver threw " + describe_current_exception());
    root.abandon(status_failed);
    return status_failed;
  }
  if (root.finish()) return status;
  if (root.halted().first != nullptr) return end_halted(root, status);
  return status != 0 ? status : status_failed;
}

/// A driver that has caught `Stopped` and returned a status of its own has said all there is to say.
int Engine::end_halted(Root& root, int status) const {
  const auto [reason, halt_status] = root.halted();
  if (status == 0) {
    status = reason != nullptr ? halt_status : status_stopped;
    if (status == status_stopped) {
      report(fmt::format("stopped by {}. {}", reason != nullptr ? reason : "another pool's deadline",
                         has_journal_
                             ? "Finished work is in the journal: run the same command again to resume."
                             : "To be able to resume such a run, set DROVER_JOURNAL to a file."));
    }
  }
  root.abandon(status);
  return status;
}

}  // namespace drover::detail
