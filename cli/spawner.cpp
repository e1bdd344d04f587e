#include "cli/spawner.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <drover/error.hpp>

#include "cli/cores.hpp"
#include "cli/environment.hpp"
#include "cli/quoting.hpp"
#include "cli/text.hpp"
#include "cli/words.hpp"

namespace drover::cli {
namespace {

std::string find_bash() {
  const std::string folders = std::string(variable("PATH")) + ":/bin";
  for (const std::string_view folder : split(folders, ":")) {
    std::string path = std::string(folder) + "/bash";
    if (folder.starts_with('/') && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

std::string_view name_and_equals(std::string_view entry) { return entry.substr(0, entry.find('=') + 1); }

std::vector<std::string> own_variables(const Launch& launch) {
  std::vector<std::string> own{fmt::format("PARALLEL_SEQ={}", launch.number),
                               fmt::format("PARALLEL_JOBSLOT={}", launch.slot)};
  if (!launch.cores.empty()) own.push_back(fmt::format("OMP_NUM_THREADS={}", launch.cores.size()));
  if (!launch.gpus.empty()) own.push_back("CUDA_VISIBLE_DEVICES=" + join(launch.gpus, ","));
  return own;
}

/// The arguments of posix_spawn that say how a job's process is set up.
class Setup {
 public:
  Setup(int in, int out, int err, bool launched) {
    ::posix_spawn_file_actions_init(&actions_);
    ::posix_spawn_file_actions_adddup2(&actions_, in, STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions_, out, STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions_, err, STDERR_FILENO);
    // Without a launcher the other descriptors are the user's, as in `::: <(sort a)`.
    if (launched) close_others();

    ::posix_spawnattr_init(&attributes_);
    ::posix_spawnattr_setflags(&attributes_,
                               POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sigset_t signals;
    ::sigemptyset(&signals);
    ::posix_spawnattr_setsigmask(&attributes_, &signals);
    ::sigaddset(&signals, SIGPIPE);
    ::posix_spawnattr_setsigdefault(&attributes_, &signals);
  }
  Setup(const Setup&) = delete;
  Setup& operator=(const Setup&) = delete;
  ~Setup() {
    ::posix_spawn_file_actions_destroy(&actions_);
    ::posix_spawnattr_destroy(&attributes_);
  }

  /// Returns -1, and sets errno, if it cannot.
  pid_t start(std::vector<std::string> words, const std::vector<const char*>& environment) const {
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    pid_t pid = -1;
    errno = ::posix_spawnp(&pid, arguments[0], &actions_, &attributes_, arguments.data(),
                           const_cast<char* const*>(environment.data()));
    return errno == 0 ? pid : -1;
  }

 private:
  void close_others() {
#if __GLIBC__ > 2 || __GLIBC_MINOR__ >= 34
    ::posix_spawn_file_actions_addclosefrom_np(&actions_, STDERR_FILENO + 1);
#else
    for (const int fd : open_descriptors()) {
      if (fd > STDERR_FILENO) ::posix_spawn_file_actions_addclose(&actions_, fd);
    }
#endif
  }

  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
};

}  // namespace

Spawner::Spawner(bool launched)
    : launched_(launched),
      environment_(job_environment(launched)),
      bash_(find_bash()),
      no_input_(open_file("/dev/null", O_RDONLY)) {}

std::vector<std::string> Spawner::functions() const {
  std::vector<std::string> found;
  std::ranges::copy_if(environment_, std::back_inserter(found), is_function);
  return found;
}

void Spawner::adopt(const std::vector<std::string>& variables) {
  for (const std::string& entry : variables) {
    if (!defines(std::string(name_and_equals(entry)))) environment_.push_back(entry);
  }
}

bool Spawner::defines(const std::string& name) const {
  return std::ranges::any_of(environment_, [&](const std::string& entry) { return entry.starts_with(name); });
}

std::vector<std::string> Spawner::shell_words(const Launch& launch) const {
  std::string script = launch.command;
  if (!launch.workdir.empty()) {
    // The ./ keeps CDPATH and a leading dash out of it.
    const std::string folder = (launch.workdir.starts_with('/') ? "" : "./") + launch.workdir;
    script = fmt::format("cd {} || exit; {}", shell_word(folder), script);
  }
  if (bash_.empty()) return {"/bin/sh", "-c", "--", script};
  return {bash_, "--norc", "-c", "--", script};
}

pid_t Spawner::spawn(const Launch& launch, int out, int err) const {
  const std::vector<std::string> own = own_variables(launch);
  std::vector<const char*> environment;
  environment.reserve(environment_.size() + own.size() + 1);
  for (const std::string& entry : environment_) {
    const auto replaces = [&](const std::string& ours) { return entry.starts_with(name_and_equals(ours)); };
    if (std::ranges::none_of(own, replaces)) environment.push_back(entry.c_str());
  }
  for (const std::string& entry : own) environment.push_back(entry.c_str());
  environment.push_back(nullptr);

  make_folders(launch.workdir);
  const Binding binding(launch.cores);
  const Setup setup(no_input_.get(), out, err, launched_);
  pid_t pid = -1;
  std::vector<std::string> words = simple_words(launch.command);
  // BASH_ENV names a file that may define the command, or change where it is looked for.
  if (!words.empty() && launch.workdir.empty() && !defines("BASH_FUNC_" + words[0]) &&
      !defines("BASH_ENV=")) {
    pid = setup.start(std::move(words), environment);
  }
  // The shell also runs a script that has no #! line, and explains a command that cannot be run.
  if (pid < 0) pid = setup.start(shell_words(launch), environment);
  if (pid < 0 && errno == E2BIG) {
    throw Error(
        fmt::format("the command has {} bytes, more than the system takes; pass the data in a file, "
                    "or use a smaller -N",
                    launch.command.size()));
  }
  if (pid < 0) throw_errno("start", "a shell");
  return pid;
}

}  // namespace drover::cli
