#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>

#include "runtime/value.hpp"

namespace drover::detail {

/// The values stored by name. A task carries a snapshot, which is itself a shared value: a list of
/// buckets, so that a change to one key makes only its bucket travel again.
class Store {
 public:
  void put(const std::string& key, const Handle& value, const std::type_info& type);
  /// Null while nothing is stored.
  const std::shared_ptr<Value>& snapshot(ValueTable& values) {
    if (stale_) rebuild(values);
    return snapshot_;
  }

  /// Throws if `snapshot`, which may be null, has no such key, or has another type there.
  static const Handle& fetch(const Handle& snapshot, std::string_view key, const std::type_info& type);

 private:
  struct Slot {
    std::string type;
    Handle value;
  };
  using Bucket = std::map<std::string, Slot, std::less<>>;
  static constexpr std::size_t bucket_count = 64;
  using Snapshot = std::array<Handle, bucket_count>;

  void rebuild(ValueTable& values);

  std::array<Bucket, bucket_count> buckets_;
  Snapshot shared_;
  std::shared_ptr<Value> snapshot_;
  bool stale_ = false;
};

}  // namespace drover::detail
