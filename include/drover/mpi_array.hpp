#pragma once

// An array for MPI programs that have no pool. Include <drover/mpi.hpp>.

#include <mpi.h>

#include <drover/detail/array_ops.hpp>

#include <memory>
#include <utility>

namespace drover {

namespace detail {
std::shared_ptr<ArrayCore> make_comm_array(MPI_Comm comm, const ArrayShape& shape, int root);
/// Throws if the array is null or has been freed.
const std::shared_ptr<ArrayCore>& checked_comm_array(const std::shared_ptr<ArrayCore>& array);
void fence_comm_array(ArrayCore& array);
void free_comm_array(ArrayCore& array);
/// As `free_comm_array`, but prints an error instead of throwing it.
void drop_comm_array(ArrayCore& array) noexcept;
MPI_Win window_of(ArrayCore& array);
}  // namespace detail

namespace mpi {

/// `chunks() × chunk_size()` numbers on one rank, which every rank of a communicator reads and writes. It has
/// the operations of `drover::Array`, but `view()` is empty on other ranks than the root.
///
/// Making it, `fence` and `free` are collective. Its destructor and `MPI_Finalize` free it too.
template <class T>
class Array : public detail::ArrayOps<T, Array<T>> {
 public:
  Array() = default;
  /// Throws `Error` on every rank if the ranks disagree, or the root has too little memory.
  Array(MPI_Comm comm, std::size_t chunks, std::size_t chunk_size, int root = 0,
        T fill = detail::default_fill<T>())
      : core_(detail::make_comm_array(comm, detail::make_shape(chunks, chunk_size, fill), root)) {}
  Array(Array&& other) noexcept = default;
  Array& operator=(Array&& other) noexcept {
    Array(std::move(other)).core_.swap(core_);
    return *this;
  }
  ~Array() {
    if (core_) detail::drop_comm_array(*core_);
  }

  /// False once it has been freed or moved from.
  [[nodiscard]] bool valid() const noexcept { return core_ != nullptr; }

  /// Flushes for all threads, and returns when every rank has. Throws if a rank is in `free` instead.
  void fence() const { detail::fence_comm_array(core()); }

  /// Completes all `put_async`s and gives the memory back. A second call does nothing.
  void free() {
    if (const auto freed = std::exchange(core_, nullptr)) detail::free_comm_array(*freed);
  }

  /// A window on the root's elements, in units of `T`; `MPI_WIN_NULL` if this MPI cannot make one here.
  /// Access through it is as untracked as through `view()`.
  [[nodiscard]] MPI_Win window() const { return detail::window_of(core()); }

 private:
  friend detail::ArrayOps<T, Array>;

  [[nodiscard]] detail::ArrayCore& core() const { return *shared_core(); }
  [[nodiscard]] const std::shared_ptr<detail::ArrayCore>& shared_core() const {
    return detail::checked_comm_array(core_);
  }

  std::shared_ptr<detail::ArrayCore> core_;
};

}  // namespace mpi
}  // namespace drover
