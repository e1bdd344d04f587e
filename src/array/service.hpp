#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "array/ledger.hpp"
#include "array/protocol.hpp"
#include "runtime/service.hpp"

namespace drover::detail {

class Node;

/// Holds a process's segments, and carries out the transfers of those who cannot map them. On the root it
/// also keeps each array's ledger.
class ArrayService final : public Service {
 public:
  /// `has_children` says that tasks run in child processes, which may want a view.
  ArrayService(Node& node, bool has_children);

  /// Null in a process that has none.
  static ArrayService* of(const Node& node);

  /// Threads that run no task share the driver's port, and hold this while they wait on it.
  [[nodiscard]] static std::mutex& port_mutex(const Node& node);

  /// The driver's thread is the one that has made an array last.
  void note_driver() noexcept { driver_ = thread_number(); }
  [[nodiscard]] bool is_driver() const noexcept { return driver_ == thread_number(); }

  // These need the node's lock.

  void keep(std::uint64_t array, std::shared_ptr<Segment> segment) { segments_[array] = std::move(segment); }
  /// Null if this process holds nothing of the array.
  [[nodiscard]] std::shared_ptr<Segment> segment(std::uint64_t array) const;
  [[nodiscard]] std::uint64_t next_number() noexcept { return ++arrays_made_; }
  /// From now on, the array's release frees its segments everywhere.
  ArrayLedger& open_ledger(std::uint64_t array, std::unique_ptr<ArrayLedger> ledger);

  void receive(Message& message) override;
  void released(std::uint64_t value) override;
  void lost(int process) override;
  Signal& gate(Value& owner, std::uint64_t index) override;

 private:
  void create(MessageReader& in, Message& reply);
  void serve(MessageReader& in, Message& reply);
  void note_put(const ChunkId& id);

  Node& node_;
  bool shareable_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Segment>> segments_;
  std::unordered_map<std::uint64_t, std::unique_ptr<ArrayLedger>> ledgers_;
  std::uint64_t arrays_made_ = 0;
  std::mutex port_mutex_;
  std::atomic<std::uint64_t> driver_ = 0;
};

/// Whether another process than this one has the same host name.
[[nodiscard]] bool is_neighbour(const Node& node, int process);

/// If the calling thread is the only one that may touch MPI, lets it answer the other ranks.
void answer_others(Node& node);

}  // namespace drover::detail
