#pragma once

#include <drover/detail/bytes.hpp>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace drover::detail {

/// Each service has a channel of its own.
enum class Channel : std::uint8_t {
  tasks,
  values,
  control,
  consent,
  array,
  team,
  sink,
  memo,
  observer,
};
inline constexpr std::size_t channel_count = 16;

/// One end of a conversation: a worker, the driver, or the services of a process.
struct Address {
  static constexpr std::int32_t services = -1;
  static constexpr std::int32_t driver = -2;

  std::int32_t process = 0;
  std::int32_t slot = services;  ///< From 0, a worker's place among those of its process.

  friend bool operator==(const Address&, const Address&) = default;
};

/// Records, and the large payloads that they refer to. Payloads are never copied within a process.
/// Messages from one process to another arrive in the order in which they were sent.
struct Message {
  /// Anything smaller is cheaper to copy into the body than to send apart.
  static constexpr std::size_t smallest_payload = 4096;

  Address from{};
  Address to{};
  Channel channel = Channel::tasks;
  Buffer body{};
  std::vector<Bytes> payloads{};

  [[nodiscard]] std::size_t size() const noexcept {
    std::size_t bytes = body.size();
    for (const Bytes& payload : payloads) bytes += payload.size();
    return bytes;
  }

  void put_blob(std::span<const std::byte> bytes);
  void put_blob(const Bytes& bytes);
  /// Leaves `bytes` empty, and takes its memory if it is large.
  void take_blob(Buffer& bytes);
  void put_text(std::string_view text) { put_blob(std::as_bytes(std::span(text))); }
};

/// Bytes within a message, valid as long as the message.
struct Blob {
  std::span<const std::byte> bytes;
  const Bytes* payload = nullptr;

  /// The same bytes, independent of the message.
  [[nodiscard]] Bytes keep() const { return payload != nullptr ? *payload : Bytes::copy_of(bytes); }
};

class MessageReader : public Reader {
 public:
  explicit MessageReader(const Message& message, ValueTable* values = nullptr) noexcept
      : Reader(message.body.span(), values), payloads_(message.payloads) {}

  Blob blob() {
    const auto size = get<std::uint16_t>();
    if (size < Message::smallest_payload) return {take(size)};
    if (payloads_.empty()) throw_garbled("a payload is missing");
    const Bytes& payload = payloads_.front();
    payloads_ = payloads_.subspan(1);
    return {payload.span(), &payload};
  }

  std::string_view text() {
    const std::span<const std::byte> bytes = blob().bytes;
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

 private:
  std::span<const Bytes> payloads_;
};

/// Prepares a message for a network: its body, with a trailer added, is then at most `limit` bytes, and
/// says what the addresses, the channel and the sizes of the payloads are. The payloads follow it in order.
void seal(Message& message, std::size_t limit);

/// The receiving half of `seal`.
class Arrival {
 public:
  /// Checks the trailer, and makes room for the payloads.
  explicit Arrival(std::span<const std::byte> sealed);

  /// Where the payloads go.
  [[nodiscard]] std::span<Buffer> payloads() noexcept { return payloads_; }
  /// The message, once the payloads have been filled in.
  Message finish() &&;

 private:
  Message message_;
  std::vector<Buffer> payloads_;
  bool packed_ = false;
};

/// The least `limit` that any message can be sealed to.
inline constexpr std::size_t smallest_seal_limit = 128;

}  // namespace drover::detail
