#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/memo.hpp"

namespace drover::detail::journal {

/// A table of keys. It grows in small parts, so that it neither stalls the root nor needs room for a copy.
class Index {
 public:
  struct Slot {
    Digest key;
    std::uint64_t offset = 0;  ///< Of the record of its result; 0 if there is none.
    std::uint64_t calls = 0;   ///< In this run.

    [[nodiscard]] bool is_free() const noexcept { return offset == 0 && calls == 0; }
  };

  /// The key's slot. If that is new, the caller must fill in one of its numbers.
  Slot& insert(const Digest& key);
  /// 0 if the key has no record.
  [[nodiscard]] std::uint64_t offset_of(const Digest& key) const noexcept;

 private:
  struct Part {
    std::vector<Slot> slots = std::vector<Slot>(2);
    std::size_t used = 0;

    /// Where the key is, or else would go.
    [[nodiscard]] std::size_t place_of(const Digest& key) const noexcept;
  };

  std::array<Part, 256> parts_;
};

}  // namespace drover::detail::journal
