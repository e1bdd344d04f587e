#pragma once

#include <drover/detail/value.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime/service.hpp"
#include "runtime/sync.hpp"

namespace drover::detail {

class Node;
struct ValueDigests;

/// Immutable data that tasks refer to by id: a shared value, a local's recipe, or a task's result.
/// It arrives as bytes, and is decoded once in a process, by the first thread that needs it.
///
/// The last handle may go while the node's lock is held, so the decoded object's destructor must not
/// take that lock.
class Value {
 public:
  Value(std::shared_ptr<ValueTable> table, std::uint64_t id) : table_(std::move(table)), id_(id) {}
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;
  ~Value();

  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] ValueTable& table() const noexcept { return *table_; }

  /// Gives it its contents, before anybody reads it.
  void fill(Bytes bytes, Handles nested);
  const void* object(const ValueType& type);
  /// The encoding, made again from the object if it was dropped to save memory.
  Bytes bytes();
  /// On the root: the values that its bytes refer to.
  [[nodiscard]] const Handles& nested() const noexcept { return nested_; }

  /// What its bytes stand for. Its maker says so on the root, before any task has it.
  enum class Role : std::uint8_t {
    data,
    recipe,  ///< The call that builds a local, and then that function's number.
    state,   ///< Something that changes, such as an array.
  };
  Role role = Role::data;
  std::shared_ptr<ValueDigests> digests;  ///< The memo's own.

 private:
  friend ValueTable;

  std::shared_ptr<ValueTable> table_;
  std::uint64_t id_;

  std::mutex decoding_;
  Mutex mutex_;  ///< Guards `bytes_`, and is not held while they are decoded.
  Bytes bytes_;
  Handles nested_;
  std::shared_ptr<const void> object_;
  const ValueType* type_ = nullptr;
  std::atomic<const void*> decoded_ = nullptr;

  std::atomic<bool> published_ = false;
  std::vector<int> holders_;  ///< The other processes that have it, sorted. Guarded by the node's lock.
};

/// The values of one process, by id. The root's entries last as long as their handles. It sends a value
/// to another process once, and that process keeps it until the root says that the last handle has gone.
class ValueTable final : public Service, public std::enable_shared_from_this<ValueTable> {
 public:
  /// Ids from here up are of shared values and locals. No id looks like ordinary data, so that the memo can
  /// find ids among a call's bytes.
  static constexpr std::uint64_t first_shared_id = 0xD7A9'5EC3'0000'0000;
  static constexpr std::uint64_t id_of_result(std::uint64_t task) noexcept {
    return task ^ 0x1DB6'93E5'8C00'0000U;
  }

  explicit ValueTable(Node& node) : node_(&node) {}

  /// Throws if the pool has ended.
  [[nodiscard]] Node& node() const;
  /// From now on every handle is an error to use.
  void close();

  /// On the root: a new value that tasks can refer to.
  std::shared_ptr<Value> share(Writer&& contents);
  /// On the root: lets tasks refer to a value.
  void publish(const std::shared_ptr<Value>& value);
  /// Null if there is no such value.
  std::shared_ptr<Value> try_find(std::uint64_t id);
  /// Throws if there is no such value. A child process asks its parent first.
  std::shared_ptr<Value> find(std::uint64_t id);
  /// Throws if one of them belongs to another pool.
  void check_own(const Handles& handles) const;

  /// On the root, with the node's lock held: makes sure that `process` gets the value. Call `settle`
  /// before sending anything that refers to it.
  void send(Value& value, int process);
  /// The same for the values that it refers to, and not for itself.
  void send_nested(const Value& value, int process);

  /// Writes the news that a value's last handle has gone.
  static void put_release(Message& message, std::uint64_t id);

  void receive(Message& message) override;
  void settle() override;

 private:
  friend Value;

  struct Listing {
    std::weak_ptr<Value> value;
    std::shared_ptr<Value> kept;
  };
  struct Release {
    std::uint64_t id;
    std::vector<int> holders;
  };

  std::shared_ptr<Value> keep(std::uint64_t id, Bytes bytes);
  void unlist(Value& value);
  [[nodiscard]] bool may_send(const Value& value) const;
  Message& outbox(int process);

  std::atomic<Node*> node_;
  std::atomic<std::uint64_t> next_id_ = first_shared_id;

  Mutex mutex_;
  std::unordered_map<std::uint64_t, Listing> listings_;
  std::vector<Release> releases_;
  std::atomic<bool> has_releases_ = false;

  std::unordered_map<int, Message> outboxes_;  ///< Guarded by the node's lock.
};

/// Writes the ids of some handles, and reads them back.
void put_handles(Message& message, const Handles& handles);
Handles read_handles(Reader& in, ValueTable& values);

}  // namespace drover::detail
