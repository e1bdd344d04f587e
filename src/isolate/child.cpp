#include "isolate/child.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <iostream>

#include "array/protocol.hpp"
#include "isolate/link.hpp"
#include "runtime/node.hpp"
#include "runtime/worker.hpp"
#include "wire/registry.hpp"

namespace drover::detail {
namespace {

void flush_output() {
  std::cout.flush();
  std::fflush(stdout);
}

void take_over_process() {
  prctl(PR_SET_NAME, "drover-child");
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
  // A scheduler may send this to every process of a job. It is for the parent to act on.
  std::signal(SIGUSR1, [](int /*signal*/) {});
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // A task's `exit` must not run the program's destructors, which could remove what the parent still uses.
  on_exit(
      [](int status, void* /*unused*/) {
        std::cout.flush();
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
  can_fence_all_threads();
}

class ChildSide final : public Uplink {
 public:
  ChildSide(Descriptor socket, Trail& trail) : link_(std::move(socket)), trail_(trail) {}

  /// Returns when the parent has closed the socket, and the worker has destroyed its locals.
  void serve() {
    link_.run([this](Message&& message) { receive(std::move(message)); });
    if (node_) node_->stop();
  }

  void send(Message&& message) override {
    // What a task has printed must be out before its end is known, as the child may be killed after that.
    if (Worker::current() != nullptr) flush_output();
    link_.send(std::move(message));
    link_.flush();
  }

  std::optional<Bytes> fetch(std::uint64_t value) override {
    Message request{.channel = Channel::values};
    request.body.put(value);
    const std::scoped_lock one_at_a_time(fetching_);
    std::future<std::optional<Bytes>> reply;
    {
      const Lock lock(mutex_);
      fetched_ = {};
      reply = fetched_.get_future();
    }
    link_.send(std::move(request));
    return reply.get();
  }

 private:
  void receive(Message&& message) {
    MessageReader in(message);
    if (!node_) return start(decode<ChildSetup>(in));
    if (message.channel == Channel::values && message.to.slot != Address::services) {
      const Lock lock(mutex_);
      return fetched_.set_value(in.remaining() > 0 ? std::optional(in.blob().keep()) : std::nullopt);
    }
    if (message.channel == Channel::array && is_for_driver_port(message)) message.to.slot = Address::driver;
    const Lock lock = node_->lock();
    if (message.channel == Channel::control) return node_->announce_loss(in.get<int>());
    node_->accept(std::move(message));
  }

  void start(const ChildSetup& setup) {
    Roster roster;
    for (const ProcessInfo& process : setup.processes)
      roster.add_process(process.host, process.pid, process.workers);
    node_.emplace(std::move(roster), setup.address, *this);
    node_->add_worker(std::make_unique<Worker>(*node_, setup.address.slot, setup.placement, &trail_));
    node_->start();
  }

  Link link_;
  Trail& trail_;
  std::mutex fetching_;
  Mutex mutex_;
  std::promise<std::optional<Bytes>> fetched_;
  std::optional<Node> node_;
};

}  // namespace

void UnmapTrail::operator()(Trail* trail) const noexcept { munmap(trail, sizeof(Trail)); }

std::unique_ptr<Trail, UnmapTrail> map_trail(const Descriptor& memory) {
  void* address = ftruncate(memory.get(), sizeof(Trail)) == 0
                      ? mmap(nullptr, sizeof(Trail), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0)
                      : MAP_FAILED;
  if (address == MAP_FAILED) {
    throw Error("cannot share memory with a child process: " + std::generic_category().message(errno));
  }
  return std::unique_ptr<Trail, UnmapTrail>(static_cast<Trail*>(address));
}

void child_main(Descriptor socket, Descriptor memory) {
  int status = 0;
  try {
    take_over_process();
    const auto trail = map_trail(memory);
    ChildSide(std::move(socket), *trail).serve();
  } catch (...) {
    report("a child process failed with " + describe_current_exception());
    status = 1;
  }
  std::cout.flush();
  std::fflush(nullptr);
  _exit(status);
}

}  // namespace drover::detail
