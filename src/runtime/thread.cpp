#include "runtime/thread.hpp"

#include <drover/error.hpp>

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdint>
#include <system_error>

namespace drover::detail {
namespace {

std::size_t stack_size() {
  constexpr rlim_t least = rlim_t{8} << 20U;
  constexpr rlim_t most = rlim_t{256} << 20U;
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? most : std::max(limit.rlim_cur, least);
}

}  // namespace

Thread::Thread(const std::string& name, std::function<void()> body) : body_(std::move(body)) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size());
  const int error = pthread_create(
      &handle_, &attributes,
      [](void* self) -> void* {
        static_cast<Thread*>(self)->body_();
        return nullptr;
      },
      this);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    throw Error(
        fmt::format("cannot start the thread {}: {}. Ask for fewer threads, or raise ulimit -u or -v.", name,
                    std::generic_category().message(error)));
  }
  constexpr std::size_t longest_name = 15;
  pthread_setname_np(handle_, name.substr(0, longest_name).c_str());
}

Thread::~Thread() { pthread_join(handle_, nullptr); }

std::size_t stack_left() {
  thread_local const std::uintptr_t lowest = [] {
    pthread_attr_t attributes;
    void* address = nullptr;
    std::size_t size = 0;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &address, &size);
    pthread_attr_destroy(&attributes);
    return reinterpret_cast<std::uintptr_t>(address);
  }();
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - lowest;
}

}  // namespace drover::detail
