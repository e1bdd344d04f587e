#include "launch/signals.hpp"

#include <fmt/format.h>  // With core.h alone, format_to_n does not link under clang.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <thread>

#include "runtime/node.hpp"
#include "runtime/worker.hpp"

namespace drover::detail {
namespace {

constexpr std::array stop_signals{SIGUSR1, SIGINT, SIGTERM};
constexpr std::array crash_signals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

// Signals are the process's, so this state is too. Several runs may be in progress, on different threads.
std::mutex guards_mutex;
int guard_count = 0;
std::array<struct sigaction, NSIG> found_handlers{};
std::array<std::atomic<Node*>, 64> guarded_nodes{};
std::atomic<int> handlers_running = 0;
std::atomic<int> received_signal = 0;
std::atomic<bool> interrupted = false;

void on_stop_signal(int signal) {
  const int error = errno;
  if (signal != SIGUSR1 && interrupted.exchange(true)) {
    std::signal(signal, SIG_DFL);
    raise(signal);
  }
  int none = 0;
  received_signal.compare_exchange_strong(none, signal);
  ++handlers_running;
  for (const auto& slot : guarded_nodes) {
    if (Node* node = slot) node->attend();
  }
  --handlers_running;
  errno = error;
}

/// Prints what the calling thread's task did, if it has one. It allocates nothing: the heap may be broken.
void blame_task(std::string_view deed) {
  const Worker* worker = Worker::current();
  if (worker == nullptr || worker->frame() == nullptr) return;
  std::array<char, longest_label> label{};
  std::array<char, 1024> line{};
  const WorkerInfo& info = worker->info();
  const auto text = fmt::format_to_n(line.data(), line.size(),
                                     "drover: {} {} (worker {}, rank {}, host {}). Set DROVER_ISOLATE=1, "
                                     "and such a task fails alone while the others go on.\n",
                                     worker->frame()->label(label), deed, info.id, info.rank, info.host);
  static_cast<void>(write(STDERR_FILENO, line.data(), std::min(text.size, line.size())) < 0);
}

void on_crash_signal(int signal, siginfo_t* info, void* /*context*/) {
  std::array<char, 32> deed{};
  const auto text = fmt::format_to_n(deed.data(), deed.size(), "crashed with {}", signal_name(signal));
  blame_task({deed.data(), text.out});
  // A fault happens again on return, and reaches the handler that was there before.
  sigaction(signal, &found_handlers[signal], nullptr);
  if (info->si_code <= 0) raise(signal);
}

void install_handlers() {
  struct sigaction action {};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : stop_signals) {
    sigaction(signal, nullptr, &found_handlers[signal]);
    // A shell starts background jobs with SIGINT ignored, so that Ctrl-C is not for them.
    if (found_handlers[signal].sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
  action.sa_sigaction = on_crash_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : crash_signals) sigaction(signal, &action, &found_handlers[signal]);
}

}  // namespace

SignalGuard::SignalGuard(Node& node) {
  const std::scoped_lock lock(guards_mutex);
  slot_ =
      std::ranges::find(guarded_nodes, static_cast<Node*>(nullptr), [](auto& slot) { return slot.load(); }) -
      guarded_nodes.begin();
  if (slot_ < guarded_nodes.size()) guarded_nodes[slot_] = &node;
  if (guard_count++ == 0) install_handlers();
}

SignalGuard::~SignalGuard() {
  const std::scoped_lock lock(guards_mutex);
  if (slot_ < guarded_nodes.size()) guarded_nodes[slot_] = nullptr;
  while (handlers_running > 0) std::this_thread::yield();
  if (--guard_count > 0) return;
  for (const int signal : stop_signals) sigaction(signal, &found_handlers[signal], nullptr);
  for (const int signal : crash_signals) sigaction(signal, &found_handlers[signal], nullptr);
  received_signal = 0;
  interrupted = false;
}

int stop_signal() noexcept { return received_signal; }

void end_job_at_exit(int status, void* /*unused*/) noexcept {
  for (const auto& slot : guarded_nodes) {
    Node* node = slot;
    if (node == nullptr) continue;
    const bool in_task = Worker::current() != nullptr;
    if (!in_task && node->network() == nullptr) continue;
    blame_task("called exit");
    const bool alone = node->process() != 0 && node->network()->survives_losses();
    node->abort(fmt::format("exit({}) was called during a run, which ends {}", status,
                            alone ? "this rank" : "the whole job"),
                status == 0 && in_task ? 1 : status);
  }
}

}  // namespace drover::detail
