#pragma once

#include <pthread.h>

#include <cstddef>
#include <functional>
#include <string>

namespace drover::detail {

/// A thread with a stack as large as the main thread's. Its destructor joins it.
///
/// `std::thread` would get 2 MB under `ulimit -s unlimited`, which is how clusters are often set up.
class Thread {
 public:
  Thread(const std::string& name, std::function<void()> body);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread();

 private:
  std::function<void()> body_;
  pthread_t handle_{};
};

/// How many bytes of the calling thread's stack are unused.
std::size_t stack_left();

}  // namespace drover::detail
