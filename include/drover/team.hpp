#pragma once

#include <drover/config.hpp>
#include <drover/detail/team_code.hpp>
#include <drover/worker_info.hpp>

#include <optional>
#include <typeinfo>
#include <vector>

namespace drover {

/// A message, and the rank of the member that sent it.
template <class T>
struct Received {
  int from = 0;
  T value;
};

/// The workers that run one task together, as one of them sees it. Use it only in that task, on its thread.
///
/// All members call the same collectives in the same order, with the same type and root; otherwise each gets
/// an `Error`. A member that has returned takes no part in later ones. Every call that talks throws `Error`
/// once a member has failed, the task has been asked to stop, or members wait for each other in a circle.
class Team {
 public:
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() = default;

  /// This member's number, from 0 to `size() - 1`.
  [[nodiscard]] int rank() const noexcept;
  /// How many members the team started with.
  [[nodiscard]] int size() const noexcept;
  /// Where a member runs.
  [[nodiscard]] const WorkerInfo& worker(int rank) const;

  /// Returns when every member has called it.
  void barrier();

  /// The `value` of member `root`. Throws if that member has returned.
  template <class T>
  [[nodiscard]] detail::Stored<T> broadcast(T&& value, int root) {
    using Plain = detail::Stored<T>;
    const bool mine = root == rank();
    const detail::Bytes bytes =
        broadcast_bytes(typeid(Plain), mine ? detail::pack(std::as_const(value)) : detail::Bytes(), root);
    if (mine) return std::forward<T>(value);
    return detail::unpack<Plain>(bytes, values());
  }

  /// The members' values folded with `op` in order of rank, the same to the bit for every member. For a
  /// vector or array of numbers, an `op` that can take two elements is applied element by element.
  template <class T, class Op>
  [[nodiscard]] detail::Stored<T> all_reduce(T&& value, Op op) {
    using Plain = detail::Stored<T>;
    if constexpr (detail::CombinesElements<Op, Plain>) {
      using Entry = typename Plain::value_type;
      const auto numbers = std::make_shared<Plain>(std::forward<T>(value));
      reduce_elements(typeid(Plain), {numbers, std::as_writable_bytes(std::span(*numbers)), sizeof(Entry),
                                      &op, detail::combine_elements<Entry, Op>});
      return std::move(*numbers);
    } else {
      static_assert(detail::Combines<Op, Plain>,
                    "all_reduce needs an op that takes two values and returns one of the same type.");
      std::optional<Plain> result;
      for (const detail::Bytes& part : reduce_bytes(typeid(Plain), detail::pack(std::forward<T>(value)))) {
        auto next = detail::unpack<Plain>(part, values());
        if (result) next = static_cast<Plain>(std::invoke(op, std::move(*result), std::move(next)));
        result.emplace(std::move(next));
      }
      return std::move(result).value();
    }
  }

  /// The values of the members that have not returned, in order of rank. Every member gets them.
  template <class T>
  [[nodiscard]] std::vector<detail::Stored<T>> gather(T&& value) {
    using Plain = detail::Stored<T>;
    const std::vector<detail::Bytes> parts =
        gather_bytes(typeid(Plain), detail::pack(std::forward<T>(value)));
    std::vector<Plain> all;
    all.reserve(parts.size());
    for (const detail::Bytes& part : parts) all.push_back(detail::unpack<Plain>(part, values()));
    return all;
  }

  /// Sends a value without waiting for the receiver. Messages from one member to another keep their order.
  /// One to a member that has returned is dropped.
  template <class T>
  void send(int to, T&& value) {
    send_bytes(to, typeid(detail::Stored<T>), detail::pack(std::forward<T>(value)));
  }

  /// Waits for the oldest `T` from a member. Throws if that member has returned and left none.
  template <class T>
  [[nodiscard]] T receive(int from) {
    return detail::unpack<T>(receive_bytes(typeid(T), from, {}).value().value, values());
  }

  /// Waits for the oldest `T` from any member. Throws if all others have returned and left none.
  template <class T>
  [[nodiscard]] Received<T> receive_any() {
    return open<T>(receive_bytes(typeid(T), {}, {}).value());
  }

  /// As `receive_any`, but gives nothing once `limit` has passed.
  template <class T>
  [[nodiscard]] std::optional<Received<T>> try_receive_any(Seconds limit) {
    const std::optional<Received<detail::Bytes>> letter = receive_bytes(typeid(T), {}, limit);
    if (!letter) return std::nullopt;
    return open<T>(*letter);
  }

 private:
  friend detail::Access;
  explicit Team(detail::TeamMember* member) : handle_(member) {}

  template <class T>
  [[nodiscard]] Received<T> open(const Received<detail::Bytes>& letter) const {
    return {letter.from, detail::unpack<T>(letter.value, values())};
  }

  [[nodiscard]] detail::ValueTable* values() const noexcept;
  detail::Bytes broadcast_bytes(const std::type_info& type, const detail::Bytes& bytes, int root);
  std::vector<detail::Bytes> gather_bytes(const std::type_info& type, const detail::Bytes& bytes);
  std::vector<detail::Bytes> reduce_bytes(const std::type_info& type, const detail::Bytes& bytes);
  void reduce_elements(const std::type_info& type, const detail::Elements& elements);
  void send_bytes(int to, const std::type_info& type, const detail::Bytes& bytes);
  std::optional<Received<detail::Bytes>> receive_bytes(const std::type_info& type, std::optional<int> from,
                                                       std::optional<Seconds> limit);

  detail::TeamMember* handle_;
};

namespace this_task {

/// This task's team, valid until the task ends. A task without the option `team` is a team of one.
[[nodiscard]] Team& team();

}  // namespace this_task
}  // namespace drover
