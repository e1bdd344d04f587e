#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "array/protocol.hpp"
#include "runtime/port.hpp"

namespace drover::detail {

/// Where a chunk is.
struct Site {
  std::uint64_t array = 0;
  std::uint64_t slot = 0;
  int process = 0;
  bool far = false;  ///< See `is_news`.
};

/// Has transfers carried out by the services that own their chunks, many to a message, and in order for
/// each owner. Only one courier of a port may have transfers under way.
class Courier {
 public:
  /// `meanwhile` is called every millisecond of a wait, with its length so far.
  explicit Courier(Port& port, std::function<void(Nanos)> meanwhile = {})
      : port_(port), meanwhile_(std::move(meanwhile)) {}

  /// Unless `copy` is set, the source is read until `wait` returns.
  void add(const ArrayCore& array, const Site& site, const Transfer& transfer, bool copy);
  /// Returns when all transfers are over, for better or worse.
  void wait();
  /// Waits, and throws the first failure since the last call.
  void complete();

 private:
  struct Errand {
    ChunkId id;
    void* target;
    std::size_t bytes;
    Verb verb;
    bool far;
  };
  /// The errands of one message.
  struct Parcel {
    int process = 0;
    std::uint64_t ticket = 0;
    Message message;
    std::vector<Errand> errands;
    std::size_t weight = 0;
  };

  void dispatch(Parcel&& parcel);
  void wait_until_below(std::size_t weight);
  void collect();
  void read_reply(const Parcel& parcel, MessageReader& in);

  Port& port_;
  std::function<void(Nanos)> meanwhile_;
  std::map<int, Parcel> unsent_;          ///< By process.
  std::map<std::uint64_t, Parcel> sent_;  ///< By ticket.
  std::size_t weight_sent_ = 0;
  std::uint64_t ticket_ = 0;
  std::map<std::uint64_t, std::string> names_;  ///< Of arrays, which may be gone before their errands.
  std::optional<std::string> failure_;
};

/// A ticket later than `last`. It follows the clock, so that the reply to a child process that was killed
/// matches nothing that its successor asks.
std::uint64_t next_ticket(const Port& port, std::uint64_t last);

/// Tells the root that these chunks have been put.
void send_news(Port& port, std::span<const ChunkId> chunks);

}  // namespace drover::detail
