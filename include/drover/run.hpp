#pragma once

#include <drover/config.hpp>
#include <drover/pool.hpp>

#include <concepts>
#include <type_traits>

namespace drover {

/// A function that takes the pool and returns `void` or a status.
template <class F>
concept Driver = std::invocable<F&, Pool&> && (std::is_void_v<std::invoke_result_t<F&, Pool&>> ||
                                               std::convertible_to<std::invoke_result_t<F&, Pool&>, int>);

namespace detail {

/// A driver, by reference.
class DriverRef {
 public:
  template <Driver F>
  explicit DriverRef(F* driver)
      : driver_(driver), call_([](const void* erased, Pool& pool) -> int {
          F& function = *static_cast<F*>(const_cast<void*>(erased));
          if constexpr (std::is_void_v<std::invoke_result_t<F&, Pool&>>) {
            function(pool);
            return 0;
          } else {
            return function(pool);
          }
        }) {}

  int operator()(Pool& pool) const { return call_(driver_, pool); }

 private:
  const void* driver_;
  int (*call_)(const void*, Pool&);
};

int run(const Config& config, DriverRef driver);

}  // namespace detail

/// Calls `driver(pool)` once, on the root, while the other ranks serve tasks. Every process calls `run`,
/// and gets the root's status: the driver's own, or 1 after an error, or 75 after a stop.
template <Driver F>
[[nodiscard]] int run(const Config& config, F&& driver) {
  auto call = [&](Pool& pool) { return driver(pool); };
  return detail::run(config, detail::DriverRef(&call));
}

template <Driver F>
[[nodiscard]] int run(F&& driver) {
  return drover::run(Config{}, driver);
}

/// Whether this is the process in which `run` calls the driver.
[[nodiscard]] bool is_root();

/// This process's rank under its launcher, or 0 without one. It works before `run`.
[[nodiscard]] int process_rank();

/// Whether a launcher such as `mpirun` or `srun` started this process.
[[nodiscard]] bool launched();

/// The MPI that this program is linked to, such as "Open MPI v4.1.4". Empty in a build without MPI.
[[nodiscard]] std::string mpi_library();

}  // namespace drover
