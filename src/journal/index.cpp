#include "journal/index.hpp"

namespace drover::detail::journal {
namespace {

/// The keys of identical calls are consecutive numbers, which this spreads out.
std::uint64_t scatter(const Digest& key) { return key.low * 0x9E37'79B9'7F4A'7C15U; }

std::size_t part_of(const Digest& key) { return scatter(key) >> 56U; }

}  // namespace

std::size_t Index::Part::place_of(const Digest& key) const noexcept {
  const std::size_t mask = slots.size() - 1;
  std::size_t place = (scatter(key) >> 24U) & mask;
  while (!slots[place].is_free() && slots[place].key != key) place = (place + 1) & mask;
  return place;
}

Index::Slot& Index::insert(const Digest& key) {
  Part& part = parts_[part_of(key)];
  if (4 * part.used >= 3 * part.slots.size() - 2) {
    for (const Slot& slot : std::exchange(part.slots, std::vector<Slot>(2 * part.slots.size()))) {
      if (!slot.is_free()) part.slots[part.place_of(slot.key)] = slot;
    }
  }
  Slot& slot = part.slots[part.place_of(key)];
  if (slot.is_free()) {
    slot.key = key;
    ++part.used;
  }
  return slot;
}

std::uint64_t Index::offset_of(const Digest& key) const noexcept {
  const Part& part = parts_[part_of(key)];
  return part.slots[part.place_of(key)].offset;
}

}  // namespace drover::detail::journal
