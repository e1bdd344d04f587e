// Any bytes, taken as an envelope, a packed body or a list of blobs, give an Error or a message that then
// travels unchanged.

#include <drover/error.hpp>

#include <cstdlib>

#include "unit/message_samples.hpp"

namespace {

using namespace drover::detail;

/// The message that arrives if these payloads follow the envelope.
Message arrive(std::span<const std::byte> envelope, std::span<const Bytes> payloads) {
  Arrival arrival(envelope);
  if (arrival.payloads().size() != payloads.size()) throw drover::Error("other payloads were announced");
  for (std::size_t i = 0; i < payloads.size(); ++i) {
    arrival.payloads()[i].truncate(0);
    arrival.payloads()[i].write(payloads[i].span());
  }
  return std::move(arrival).finish();
}

template <class Make>
void check(Make make) {
  Message original;
  try {
    original = make();
  } catch (const drover::Error&) {
    return;
  }
  Message sent = make();
  seal(sent, smallest_seal_limit);
  if (!samples::same_contents(arrive(sent.body.span(), sent.payloads), original)) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto bytes = std::as_bytes(std::span(data, size));
  check([&] { return arrive(bytes, {}); });
  check([&] {
    Message packed;
    packed.body.write(std::array<std::byte, smallest_seal_limit>{});
    seal(packed, smallest_seal_limit);
    return arrive(packed.body.span(), std::array{Bytes::copy_of(bytes)});
  });
  check([&] {
    Message blobs{.payloads = {Bytes::copy_of(bytes)}};
    blobs.body.write(bytes);
    Message copy;
    for (MessageReader in(blobs); in.remaining() > 0;) copy.put_blob(in.blob().keep());
    return copy;
  });
  return 0;
}
