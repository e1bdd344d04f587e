#pragma once

// What is said on the channel `array`.

#include <cstdint>
#include <string>

#include "array/segment.hpp"
#include "wire/message.hpp"

namespace drover::detail {

/// The first byte of a message to a service. A reply starts with the ticket that it answers.
enum class ArrayTopic : std::uint8_t {
  create,    ///< A ticket and a `Creation`. The reply has a `MemoryName`, and an error's text or none.
  drop,      ///< An array's id.
  requests,  ///< A ticket and `ChunkRequest`s, a write's with its blob. Each gets its marks, and a get a
             ///< blob.
  news,      ///< To the root: `ChunkId`s that have been put.
};

struct Creation {
  std::uint64_t array = 0;
  std::uint64_t slots = 0;
  ArrayShape shape{};
};

struct ChunkId {
  std::uint64_t array = 0;
  std::uint64_t chunk = 0;
};

struct ChunkRequest {
  ChunkId id{};
  std::uint64_t slot = 0;
  Verb verb = Verb::put;
};

inline Message array_message(int process, ArrayTopic topic) {
  Message message{.to = {.process = process}, .channel = Channel::array};
  message.body.put(topic);
  return message;
}

/// Whether a message on the channel `array` is one that its receiver answers.
inline bool asks_for_transfers(const Message& message) {
  return Reader(message.body.span()).get<ArrayTopic>() == ArrayTopic::requests;
}

/// A ticket is odd if it was drawn by a thread that runs no task. A child process needs that to pass the
/// reply on, because its parent sends everything in the name of its worker.
inline bool is_for_driver_port(const Message& reply) {
  return Reader(reply.body.span()).get<std::uint64_t>() % 2 == 1;
}

/// Whether the root must be told of a put. It marks what it waits for in the segments that it can map. Of
/// the others, which are `far`, it wants every chunk's first put.
[[nodiscard]] constexpr bool is_news(Verb verb, Marks marks, bool far) noexcept {
  return verb == Verb::put && (far || (marks & mark::watched) != 0) && (marks & mark::announced) == 0;
}

/// The message for a chunk whose owner has died.
std::string describe_lost(std::uint64_t chunk, const std::string& array, int process);

}  // namespace drover::detail
