#pragma once

#include <chrono>
#include <cstdint>
#include <drover/config.hpp>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace drover::cli {

using Clock = std::chrono::steady_clock;

/// The statuses that are not a count of failed jobs.
inline constexpr int status_output_closed = 141;
inline constexpr int status_stopped = 254;
inline constexpr int status_error = 255;

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

struct Pipe {
  Pipe();
  Fd read_end;
  Fd write_end;
};

/// Thrown when the reader of our output has gone, as `head` does.
struct OutputClosed {};

/// Returns the status of `action`, or else prints its error and returns the status for that.
int status_of(const std::function<int()>& action);

/// Throws an `Error` that says "cannot VERB WHAT" and gives the reason in errno.
[[noreturn]] void throw_errno(std::string_view verb, std::string_view what);

/// Opens a file that no job inherits.
Fd open_file(const std::string& path, int flags);

/// Opens a file in TMPDIR that has no name, and sets `description` to words for it in an error.
Fd open_temporary(std::string& description);

/// Makes the folder and those above it, where they are missing.
void make_folders(const std::string& path);

bool is_regular(int fd);

/// Sleeps until there is something to read, but no longer than this.
void await_input(int fd, Seconds longest);

/// Writes all the bytes. `name` stands for the file in an error.
void write_all(int fd, std::string_view bytes, std::string_view name);

void print(std::string_view text);

/// Prints "drover: MESSAGE" and a newline on standard error.
void tell(std::string_view message) noexcept;

std::vector<int> open_descriptors();

/// The variable's value, or nothing if it is not set.
std::string_view variable(const char* name);

/// A hash that is stored in joblogs, and so must never change.
std::uint64_t stable_hash(std::string_view bytes);

}  // namespace drover::cli
