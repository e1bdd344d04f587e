#pragma once

#include <cstdint>
#include <deque>
#include <drover/sink.hpp>
#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/node.hpp"

namespace drover::detail {

/// The root's end of all sinks: it turns each value that arrives into a callback for the driver.
///
/// Now and then a worker asks for a receipt, which it gets when the driver has come to that value. It does
/// not ask for the next before it has the last, and so is never far ahead.
class SinkService final : public Service {
 public:
  explicit SinkService(Node& node) : node_(node) {}

  /// For the driver's thread, without the node's lock.
  Handle open(std::unique_ptr<SinkReceiver> receiver);

  void receive(Message& message) override;
  void settle() override;
  void released(std::uint64_t value) override;

 private:
  class Delivery;

  /// Sends the receipts that are owed, up to the one with this number.
  void send_receipts(std::uint64_t last);

  Node& node_;
  std::unordered_map<std::uint64_t, std::shared_ptr<SinkReceiver>> receivers_;
  /// Kept until they can be destroyed without the lock, which what they have captured may need.
  std::vector<std::shared_ptr<SinkReceiver>> closed_;
  std::deque<Address> owed_;
  std::uint64_t receipts_sent_ = 0;
  /// Held by the one delivery that stands for all that came after the driver had left.
  std::weak_ptr<SinkReceiver> missed_;
};

}  // namespace drover::detail
