// Ways in which a program starts and ends, one for each first argument. Every rank prints its status.

#include <drover/drover.hpp>

#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <thread>

// Both MPIs declare it so. It is null in a build without MPI.
extern "C" [[gnu::weak]] int MPI_Initialized(int* flag);

namespace {

using drover::Pool;
using namespace std::chrono_literals;

int twice(int number) { return 2 * number; }
int fail(int /*unused*/) { throw std::runtime_error("bad sample"); }

int sleep_until_stopped(int heeds_stop) {
  while (heeds_stop == 0 || !drover::this_task::stop_requested()) std::this_thread::sleep_for(1ms);
  return 0;
}

int cores_of_this_thread(int /*unused*/) {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof(cores), &cores);
  return CPU_COUNT(&cores);
}

int process_id(int /*unused*/) { return getpid(); }
int leave(int status) { std::exit(status); }

drover::Future<int> on_last_worker(Pool& pool, int (*task)(int), int argument) {
  return pool.submit({.worker = pool.workers() - 1}, task, argument);
}

void throw_beside_long_task(Pool& pool, bool heeds_stop) {
  std::cout << "said before the end\n";
  // Asking a task that is not pinned for its worker waits until it has started.
  static_cast<void>(pool.submit({.name = "marathon"}, sleep_until_stopped, heeds_stop ? 1 : 0).worker());
  for (int i = 0; i < 100; ++i) pool.submit(sleep_until_stopped, 1);
  throw std::runtime_error("no input");
}

/// The last worker's process is stopped while a large value is on its way there.
void stop_a_receiver(Pool& pool) {
  const auto size_of = [](const std::string& text) { return text.size(); };
  const int victim = on_last_worker(pool, process_id, 0).get();
  const auto large = pool.share(std::string(std::size_t{32} << 20U, 'x'));
  kill(victim, SIGSTOP);
  for (std::string word; word != "T";) {
    std::ifstream("/proc/" + std::to_string(victim) + "/stat") >> word >> word >> word;
  }
  const auto held_up = pool.submit({.worker = pool.workers() - 1}, size_of, large);
  std::size_t total = 0;
  for (int i = 0; i < 60; ++i)
    total += pool.submit({.worker = i % (pool.workers() - 1)}, size_of, large).get();
  std::cout << "others " << total / large->size() << ", held up " << !held_up.ready() << '\n';
  kill(victim, SIGCONT);
  std::cout << "whole " << (held_up.get() == large->size()) << '\n';
}

int drive(const std::string& scenario, Pool& pool) {
  if (scenario == "describe") {
    int initialized = 0;
    if (MPI_Initialized != nullptr) MPI_Initialized(&initialized);
    std::cout << "workers " << pool.workers() << "\nround robin "
              << (pool.schedule() == drover::Schedule::round_robin) << "\nmpi " << initialized << "\nanswer "
              << on_last_worker(pool, twice, 21).get() << '\n';
  } else if (scenario == "return-7") {
    return 7;
  } else if (scenario == "throw") {
    throw_beside_long_task(pool, true);
  } else if (scenario == "throw-int") {
    throw 42;
  } else if (scenario == "throw-beside-deaf-task") {
    throw_beside_long_task(pool, false);
  } else if (scenario == "unseen-failure") {
    pool.submit(fail, 0);
  } else if (scenario == "seen-failure-and-cancel") {
    pool.submit(sleep_until_stopped, 1).cancel();
    return pool.submit(fail, 0).ok() ? 2 : 0;
  } else if (scenario == "callback-left") {
    pool.submit(twice, 1).on_done([](const auto& /*future*/) { std::cout << "the callback ran\n"; });
  } else if (scenario == "exit-in-driver") {
    return leave(3);
  } else if (scenario == "exit-in-task") {
    return on_last_worker(pool, leave, 3).get();
  } else if (scenario == "cores") {
    std::cout << "cores " << on_last_worker(pool, cores_of_this_thread, 0).get() << '\n';
  } else if (scenario == "stopped-receiver") {
    stop_a_receiver(pool);
  } else {
    throw std::invalid_argument("there is no scenario " + scenario);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string scenario = argc > 1 ? argv[1] : "";
  const int status = drover::run([&](Pool& pool) { return drive(scenario, pool); });
  std::cout << "status " + std::to_string(status) + "\n" << std::flush;
  return status;
}
