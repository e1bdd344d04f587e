#include "cli/system.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <drover/error.hpp>
#include <filesystem>
#include <system_error>

#include "cli/text.hpp"

namespace drover::cli {

Fd::~Fd() {
  if (fd_ >= 0) ::close(fd_);
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("make", "a pipe");
  read_end = Fd(ends[0]);
  write_end = Fd(ends[1]);
}

int status_of(const std::function<int()>& action) {
  try {
    return action();
  } catch (const OutputClosed&) {
    return status_output_closed;
  } catch (const std::exception& error) {
    tell(error.what());
    return status_error;
  }
}

void throw_errno(std::string_view verb, std::string_view what) {
  throw Error(fmt::format("cannot {} {}: {}", verb, what, std::generic_category().message(errno)));
}

Fd open_file(const std::string& path, int flags) {
  Fd file(::open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!file) throw_errno("open", path);
  return file;
}

Fd open_temporary(std::string& description) {
  const std::string folder(variable("TMPDIR").empty() ? "/tmp" : variable("TMPDIR"));
  description = fmt::format("a temporary file in {} (TMPDIR names the folder)", folder);
  std::string path = folder + "/drover-XXXXXX";
  Fd file(::mkostemp(path.data(), O_CLOEXEC));
  if (!file) throw_errno("make", description);
  ::unlink(path.c_str());
  return file;
}

void make_folders(const std::string& path) {
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  if (error) throw Error(fmt::format("cannot make the folder {}: {}", path, error.message()));
}

bool is_regular(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

void await_input(int fd, Seconds longest) {
  pollfd readable{fd, POLLIN, 0};
  ::poll(&readable, 1, static_cast<int>(longest.count() * 1000));
}

void write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno == EPIPE) {
      throw OutputClosed();
    } else if (errno != EINTR) {
      throw_errno("write to", name);
    }
  }
}

void print(std::string_view text) { write_all(STDOUT_FILENO, text, "standard output"); }

void tell(std::string_view message) noexcept {
  std::fprintf(stderr, "drover: %.*s\n", static_cast<int>(message.size()), message.data());
}

std::vector<int> open_descriptors() {
  std::vector<int> found;
  if (DIR* folder = ::opendir("/proc/self/fd")) {
    while (const dirent* entry = ::readdir(folder)) {
      const auto fd = to_number<int>(entry->d_name);
      if (fd && *fd != ::dirfd(folder)) found.push_back(*fd);
    }
    ::closedir(folder);
  }
  return found;
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::uint64_t stable_hash(std::string_view bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

}  // namespace drover::cli
