#include "wire/message.hpp"

#include <xxhash.h>

#include <algorithm>

namespace drover::detail {
namespace {

constexpr auto payload_mark = static_cast<std::uint16_t>(Message::smallest_payload);

struct Trailer {
  Address from;
  Address to;
  std::uint32_t payloads;
  std::uint32_t checksum;  // Of the payloads' sizes, because memory is set aside on their word.
  std::uint16_t channel;
  std::uint16_t packing;
};

// How a message that is over the limit is made to fit.
constexpr std::uint16_t whole = 0;
constexpr std::uint16_t packed = 1;  // The first payload holds the body and the small payloads.

std::uint32_t checksum_of(std::span<const std::byte> sizes) {
  // Not 0, or the zeros at which an envelope was cut would pass for a trailer.
  constexpr std::uint32_t of_nothing = 0x9E3779B9;
  return sizes.empty() ? of_nothing : static_cast<std::uint32_t>(XXH3_64bits(sizes.data(), sizes.size()));
}

std::size_t sealed_size(std::size_t body, std::size_t payloads) {
  return body + payloads * sizeof(std::uint64_t) + sizeof(Trailer);
}

/// Moves the body, and the payloads for which the trailer has no room, into one new first payload.
void pack(Message& message, std::size_t limit) {
  const std::size_t room = (limit - sizeof(Trailer)) / sizeof(std::uint64_t) - 1;
  const std::size_t kept = std::min(message.payloads.size(), room);
  Buffer parcel = std::move(message.body);
  const std::uint64_t body_size = parcel.size();
  for (const Bytes& payload : std::span(message.payloads).subspan(kept)) {
    parcel.put<std::uint64_t>(payload.size());
    parcel.write(payload.span());
  }
  parcel.put(body_size);
  message.payloads.resize(kept);
  message.payloads.insert(message.payloads.begin(), Bytes(std::move(parcel)));
}

void unpack(Buffer parcel, Message& message) {
  if (parcel.size() < sizeof(std::uint64_t)) throw_garbled("a packed body has no size");
  const std::span<const std::byte> bytes = parcel.span();
  Reader in(bytes.first(bytes.size() - sizeof(std::uint64_t)));
  const auto body_size = Reader(bytes.last(sizeof(std::uint64_t))).get<std::uint64_t>();
  in.take(body_size);
  while (in.remaining() > 0) message.payloads.push_back(Bytes::copy_of(in.take(in.get<std::uint64_t>())));
  parcel.truncate(body_size);
  message.body = std::move(parcel);
}

}  // namespace

void Message::put_blob(std::span<const std::byte> bytes) {
  if (bytes.size() >= smallest_payload) {
    body.put(payload_mark);
    payloads.push_back(Bytes::copy_of(bytes));
  } else {
    body.put(static_cast<std::uint16_t>(bytes.size()));
    body.write(bytes);
  }
}

void Message::put_blob(const Bytes& bytes) {
  if (bytes.size() < smallest_payload) return put_blob(bytes.span());
  body.put(payload_mark);
  payloads.push_back(bytes);
}

void Message::take_blob(Buffer& bytes) {
  if (bytes.size() >= smallest_payload) return put_blob(Bytes(std::move(bytes)));
  put_blob(bytes.span());
  bytes.truncate(0);
}

void seal(Message& message, std::size_t limit) {
  const bool fits = sealed_size(message.body.size(), message.payloads.size()) <= limit;
  if (!fits) pack(message, limit);
  const std::size_t sizes_start = message.body.size();
  for (const Bytes& payload : message.payloads) message.body.put<std::uint64_t>(payload.size());
  message.body.put(Trailer{.from = message.from,
                           .to = message.to,
                           .payloads = static_cast<std::uint32_t>(message.payloads.size()),
                           .checksum = checksum_of(message.body.span().subspan(sizes_start)),
                           .channel = static_cast<std::uint16_t>(message.channel),
                           .packing = fits ? whole : packed});
}

Arrival::Arrival(std::span<const std::byte> sealed) {
  if (sealed.size() < sizeof(Trailer)) throw_garbled("it has no trailer");
  const auto trailer = Reader(sealed.last(sizeof(Trailer))).get<Trailer>();
  if (sealed.size() < sealed_size(0, trailer.payloads) || trailer.channel >= channel_count ||
      trailer.packing > packed || (trailer.packing == packed && trailer.payloads == 0)) {
    throw_garbled("its trailer is impossible");
  }
  Reader in(sealed);
  message_.body.write(in.take(sealed.size() - sealed_size(0, trailer.payloads)));
  const std::span<const std::byte> sizes = in.take(trailer.payloads * sizeof(std::uint64_t));
  if (checksum_of(sizes) != trailer.checksum) throw_garbled("the sizes of its payloads fail their checksum");
  for (Reader size(sizes); size.remaining() > 0;) payloads_.emplace_back().extend(size.get<std::uint64_t>());
  message_.from = trailer.from;
  message_.to = trailer.to;
  message_.channel = static_cast<Channel>(trailer.channel);
  packed_ = trailer.packing == packed;
}

Message Arrival::finish() && {
  for (Buffer& payload : std::span(payloads_).subspan(packed_ ? 1 : 0)) {
    message_.payloads.emplace_back(std::move(payload));
  }
  if (packed_) unpack(std::move(payloads_.front()), message_);
  return std::move(message_);
}

}  // namespace drover::detail
