#include "runtime/store.hpp"

#include <drover/error.hpp>

#include <fmt/core.h>
#include <xxhash.h>

#include "wire/registry.hpp"

namespace drover::detail {
namespace {

std::uint64_t hash_key(std::string_view key) { return XXH3_64bits(key.data(), key.size()); }

template <class T>
std::shared_ptr<Value> share_encoded(ValueTable& values, const T& contents) {
  Writer out;
  encode(out, contents);
  return values.share(std::move(out));
}

}  // namespace

void Store::put(const std::string& key, const Handle& value, const std::type_info& type) {
  const std::size_t bucket = hash_key(key) % bucket_count;
  buckets_[bucket][key] = {type.name(), value};
  shared_[bucket] = {};
  snapshot_ = nullptr;
  stale_ = true;
}

void Store::rebuild(ValueTable& values) {
  for (std::size_t i = 0; i < bucket_count; ++i) {
    if (!shared_[i].value && !buckets_[i].empty()) shared_[i] = {share_encoded(values, buckets_[i])};
  }
  snapshot_ = share_encoded(values, shared_);
  stale_ = false;
}

const Handle& Store::fetch(const Handle& snapshot, std::string_view key, const std::type_info& type) {
  const Handle* bucket = snapshot.value ? &snapshot.get<Snapshot>()[hash_key(key) % bucket_count] : nullptr;
  if (bucket == nullptr || !bucket->value || !bucket->get<Bucket>().contains(key)) {
    throw Error(
        fmt::format("nothing was stored under the key \"{}\" when this task was submitted. Call pool.store "
                    "before submit.",
                    key));
  }
  const Slot& slot = bucket->get<Bucket>().find(key)->second;
  if (slot.type != type.name()) {
    throw Error(fmt::format(
        "the key \"{}\" holds the type {}, but was fetched as {}. Fetch the type that was stored.", key,
        demangle(slot.type.c_str()), demangle(type.name())));
  }
  return slot.value;
}

}  // namespace drover::detail
