#include "array/courier.hpp"

#include <drover/error.hpp>

#include <fmt/core.h>

#include <algorithm>

#include "runtime/node.hpp"

namespace drover::detail {
namespace {

constexpr std::size_t full_parcel = std::size_t{32} << 10U;
/// Bounds the memory that copies take, here and at the owner.
constexpr std::size_t most_under_way = std::size_t{16} << 20U;

}  // namespace

std::uint64_t next_ticket(const Port& port, std::uint64_t last) {
  const std::uint64_t even = 2 * std::max<std::uint64_t>(last / 2 + 1, now().count());
  return port.address().slot == Address::driver ? even + 1 : even;
}

std::string describe_lost(std::uint64_t chunk, const std::string& array, int process) {
  return fmt::format(
      "chunk {} of {} was lost with rank {}, which held it. Make the array again, or load it from its last "
      "save.",
      chunk, array, process);
}

void send_news(Port& port, std::span<const ChunkId> chunks) {
  if (chunks.empty()) return;
  Message message = array_message(0, ArrayTopic::news);
  message.body.write(std::as_bytes(chunks));
  port.send(std::move(message));
}

void Courier::add(const ArrayCore& array, const Site& site, const Transfer& transfer, bool copy) {
  const std::size_t bytes = transfer.verb == Verb::ask ? 0 : array.shape().chunk_bytes();
  Bytes source;
  if (is_write(transfer.verb)) {
    source = Bytes(nullptr, {static_cast<const std::byte*>(transfer.source), bytes});
    if (copy && bytes >= Message::smallest_payload) source = Bytes::copy_of(source.span());
  }
  names_.try_emplace(site.array, array.name());

  const auto [place, fresh] = unsent_.try_emplace(site.process);
  Parcel& parcel = place->second;
  if (fresh) {
    parcel.process = site.process;
    parcel.ticket = ticket_ = next_ticket(port_, ticket_);
    parcel.message = array_message(site.process, ArrayTopic::requests);
    parcel.message.body.put(parcel.ticket);
  }
  const ChunkId id{site.array, transfer.chunk};
  parcel.errands.push_back({id, transfer.target, bytes, transfer.verb, site.far});
  parcel.message.body.put(ChunkRequest{id, site.slot, transfer.verb});
  if (is_write(transfer.verb)) parcel.message.put_blob(source);
  parcel.weight += sizeof(ChunkRequest) + bytes;
  if (parcel.weight >= full_parcel) dispatch(std::move(unsent_.extract(place).mapped()));
}

void Courier::dispatch(Parcel&& parcel) {
  wait_until_below(most_under_way);
  if (!port_.node().is_lost(parcel.process)) port_.send(std::move(parcel.message));
  weight_sent_ += parcel.weight;
  const std::uint64_t ticket = parcel.ticket;
  sent_.emplace(ticket, std::move(parcel));
}

void Courier::wait() {
  while (!unsent_.empty()) dispatch(std::move(unsent_.extract(unsent_.begin()).mapped()));
  wait_until_below(1);
}

void Courier::complete() {
  wait();
  if (failure_) throw Error(*std::exchange(failure_, std::nullopt));
}

void Courier::wait_until_below(std::size_t weight) {
  if (weight_sent_ < weight) return;
  const auto below = [&] {
    collect();
    return weight_sent_ < weight;
  };
  for (const Nanos start = now(); !port_.wait(below, meanwhile_ ? now() + 1ms : never);)
    meanwhile_(now() - start);
}

void Courier::collect() {
  while (const std::optional<Message> reply = port_.take(Channel::array)) {
    MessageReader in(*reply);
    const auto answered = sent_.extract(in.get<std::uint64_t>());
    if (answered.empty()) continue;
    weight_sent_ -= answered.mapped().weight;
    read_reply(answered.mapped(), in);
  }
  std::erase_if(sent_, [this](const auto& entry) {
    const Parcel& parcel = entry.second;
    if (!port_.node().is_lost(parcel.process)) return false;
    const ChunkId& first = parcel.errands.front().id;
    if (!failure_) failure_ = describe_lost(first.chunk, names_[first.array], parcel.process);
    weight_sent_ -= parcel.weight;
    return true;
  });
}

void Courier::read_reply(const Parcel& parcel, MessageReader& in) {
  std::vector<ChunkId> news;
  for (const Errand& errand : parcel.errands) {
    const auto marks = in.get<Marks>();
    if ((marks & (mark::torn | mark::gone)) != 0) {
      if (!failure_) failure_ = describe_unusable(marks, errand.id.chunk, names_[errand.id.array]);
    } else if (errand.verb == Verb::get) {
      Reader(in.blob().bytes).read(errand.target, errand.bytes);
    } else if (errand.verb == Verb::ask) {
      *static_cast<bool*>(errand.target) = (marks & mark::written) != 0;
    } else if (is_news(errand.verb, marks, errand.far)) {
      news.push_back(errand.id);
    }
  }
  send_news(port_, news);
}

}  // namespace drover::detail
