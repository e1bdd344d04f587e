#pragma once

#include <drover/detail/value.hpp>

namespace drover {

/// A constant that is sent once to a process, however many tasks use it, and is freed everywhere with its
/// last handle. Made by `Pool::share`. As an argument it arrives as `const T&`.
template <class T>
class Shared {
 public:
  Shared() = default;

  [[nodiscard]] bool valid() const noexcept { return handle_.value != nullptr; }
  [[nodiscard]] const T& get() const { return handle_.get<T>(); }
  const T& operator*() const { return get(); }
  const T* operator->() const { return std::addressof(get()); }

 private:
  friend detail::Access;
  explicit Shared(detail::Handle handle) : handle_(std::move(handle)) {}

  detail::Handle handle_;
};

/// State that each worker builds for itself on first use, and destroys with the last handle. Made by
/// `Pool::local`. As an argument it arrives as `T&`, which no other task is using.
template <class T>
class Local {
 public:
  Local() = default;

  [[nodiscard]] bool valid() const noexcept { return handle_.value != nullptr; }

 private:
  friend detail::Access;
  explicit Local(detail::Handle handle) : handle_(std::move(handle)) {}

  detail::Handle handle_;
};

namespace detail {
template <class T>
struct Codec<Shared<T>> : HandleCodec<Shared<T>> {};
template <class T>
struct Codec<Local<T>> : HandleCodec<Local<T>> {};
}  // namespace detail

}  // namespace drover
