#include "cli/supervisor.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <drover/error.hpp>

#include "cli/family.hpp"
#include "cli/joblog.hpp"
#include "cli/text.hpp"

namespace drover::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t chunk_bytes = 64 << 10;
/// How long a job's background processes may go on after it, as the `gzip` of `> >(gzip >log)` must.
constexpr auto background_grace = 1s;

std::atomic<int> supervised_jobs{0};

/// Watches one job. It keeps the pipes' write ends open, so that only output or the job's end wakes it.
class Supervisor {
 public:
  Supervisor(const Launch& launch, const std::function<void(Chunk&&)>& send,
             const std::function<bool()>& stop_requested, Ending& ending)
      : launch_(launch), send_(send), stop_requested_(stop_requested), ending_(ending) {
    ++supervised_jobs;
  }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() {
    --supervised_jobs;
    if (pid_ > 0 && !exited_) {
      Family(pid_).kill();
      ::waitpid(pid_, nullptr, WNOHANG);
    }
  }

  void run(const Spawner& spawner) {
    pid_ = spawner.spawn(launch_, pipes_[0].write_end.get(), pipes_[1].write_end.get());
    const Guardian::Ward ward(spawner.guardian(), pid_);
    exit_event_ = Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));

    const bool timed_out = !await_exit();
    const bool ended_by_us = !exited_;
    if (ended_by_us) end_family();
    const bool left_behind = !ended_by_us && !await([&] { return !group_runs(pid_); }, background_grace);
    if (left_behind) end_family();
    for (const std::size_t stream : {0U, 1U}) collect(stream);

    if (timed_out) {
      ending_.status = status_timed_out;
      ending_.signal = SIGTERM;
      note(fmt::format("timed out after {} s: {}", launch_.timeout, abridged(launch_.command)));
    } else if (wants_terminal_) {
      note("was ended because it tried to use the terminal, which a job cannot");
    } else if (left_behind) {
      note("left processes behind, which were ended; `wait` for them, or start them with `setsid`");
    }
    // A batch system signals our jobs along with us. That is the end of the run, not the job's failure.
    if (!ended_by_us &&
        (ending_.signal == SIGTERM || ending_.signal == SIGINT || ending_.signal == SIGUSR1)) {
      ending_.interrupted = await(stop_requested_, 250ms);
    }
  }

 private:
  /// Returns when the job has ended or must be ended; false if that is for its timeout.
  bool await_exit() {
    while (!exited_ && !wants_terminal_) {
      // Each job looks for a stop more seldom as there are more of them, so the sum costs little.
      Seconds nap = std::min<Seconds>(25ms * supervised_jobs.load(), 1s);
      if (launch_.timeout > 0) nap = std::min(nap, time_left());
      // Linux before 5.3 has no descriptor for a process's end.
      if (!exit_event_) nap = std::min<Seconds>(nap, age() / 8);
      pump(nap);
      if (exited_) break;
      if (launch_.timeout > 0 && time_left() <= Seconds(0)) return false;
      ending_.interrupted = stop_requested_();
      if (ending_.interrupted) break;
    }
    return true;
  }

  /// Passes output on until the condition holds, and returns false if the time ran out first.
  bool await(const std::function<bool()>& condition, Seconds longest) {
    const Seconds end = age() + longest;
    for (Seconds nap = 1ms; !condition(); nap = std::min<Seconds>(2 * nap, 50ms)) {
      if (age() > end) return false;
      for (const Seconds wake = age() + nap; age() < wake;) pump(wake - age());
    }
    return true;
  }

  void end_family() {
    const Family family(pid_);
    family.terminate();
    if (!await([&] { return exited_ && !family.exists(); }, term_grace)) family.kill();
    // Even SIGKILL does not end a process that waits for a dead file server.
    await([&] { return exited_; }, 10s);
  }

  void pump(Seconds longest) {
    std::array<pollfd, 3> events{{{pipes_[0].read_end.get(), POLLIN, 0},
                                  {pipes_[1].read_end.get(), POLLIN, 0},
                                  {exited_ ? -1 : exit_event_.get(), POLLIN, 0}}};
    ::poll(events.data(), events.size(), std::max(0, static_cast<int>(std::ceil(longest.count() * 1000))));
    for (const std::size_t stream : {0U, 1U}) {
      if (events[stream].revents != 0) collect(stream);
    }
    if (!exited_) reap();
  }

  void reap() {
    int status = 0;
    if (::waitpid(pid_, &status, WNOHANG | WUNTRACED) != pid_) return;
    if (WIFSTOPPED(status)) {
      if (WSTOPSIG(status) == SIGTTIN || WSTOPSIG(status) == SIGTTOU) wants_terminal_ = true;
      return;
    }
    exited_ = true;
    ending_.runtime = age().count();
    ending_.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    ending_.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  }

  /// Takes what is in the pipe now, and never waits for more.
  void collect(std::size_t stream) {
    const int fd = pipes_[stream].read_end.get();
    int available = 0;
    if (::ioctl(fd, FIONREAD, &available) != 0 || available <= 0) return;
    std::string& bytes = stream == 0 ? ending_.out : ending_.err;
    const std::size_t before = bytes.size();
    bytes.resize(before + static_cast<std::size_t>(available));
    const ssize_t count = ::read(fd, &bytes[before], bytes.size() - before);
    bytes.resize(before + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (stream == 0) ending_.received += bytes.size() - before;
    if (launch_.eager || bytes.size() >= chunk_bytes) {
      const Seconds before_sending = age();
      send_({launch_.number, static_cast<std::uint8_t>(stream), std::exchange(bytes, {})});
      held_up_ += age() - before_sending;
    }
  }

  void note(std::string_view text) {
    ending_.err += fmt::format("drover: job {} {}\n", launch_.number, text);
  }

  [[nodiscard]] Seconds age() const { return Clock::now() - started_; }

  /// A slow reader of the output, such as a pager, is not the job's fault.
  [[nodiscard]] Seconds time_left() const { return Seconds(launch_.timeout) + held_up_ - age(); }

  const Launch& launch_;
  const std::function<void(Chunk&&)>& send_;
  const std::function<bool()>& stop_requested_;
  Ending& ending_;
  std::array<Pipe, 2> pipes_;
  Clock::time_point started_ = Clock::now();
  Seconds held_up_{0};
  pid_t pid_ = 0;
  Fd exit_event_;
  bool exited_ = false;
  bool wants_terminal_ = false;
};

}  // namespace

Ending supervise(const Spawner& spawner, const Launch& launch, const std::function<void(Chunk&&)>& send,
                 const std::function<bool()>& stop_requested) {
  Ending ending;
  ending.start = Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
  try {
    Supervisor(launch, send, stop_requested, ending).run(spawner);
  } catch (const Error& error) {
    ending.status = 126;
    ending.err += fmt::format("drover: job {}: {}\n", launch.number, error.what());
  }
  return ending;
}

}  // namespace drover::cli
