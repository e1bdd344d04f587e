#include "journal/keys.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bitset>
#include <vector>

#include "runtime/value.hpp"
#include "wire/registry.hpp"

namespace drover::detail::journal {
namespace {

using Reach = Memo::Reach;

/// Keeps the digests of different sorts of thing apart.
enum class Sort : std::uint8_t { bytes, parts, function, name, local, call, item };

Digest hash(std::span<const std::byte> bytes, Sort sort = Sort::bytes) {
  const XXH128_hash_t sum = XXH3_128bits_withSeed(bytes.data(), bytes.size(), static_cast<unsigned>(sort));
  return {sum.low64, sum.high64};
}

Digest hash(std::string_view text) { return hash(std::as_bytes(std::span(text))); }

template <class... Parts>
Digest combine(Sort sort, const Parts&... parts) {
  const std::array<Digest, sizeof...(Parts)> all{parts...};
  return hash(std::as_bytes(std::span(all)), sort);
}

/// A call's bytes, taken apart.
struct Callee {
  Callee(const Digest& build, FunctionId id, std::span<const std::byte> bytes) {
    constexpr std::size_t address_size = 16;
    const EntryPoint entry = entry_of(id);
    Reader in(bytes);
    function = combine(Sort::function, build, Digest{id},
                       hash(in.take(entry.prototype.is_plain ? address_size : 0)));
    types =
        combine(Sort::name, hash(entry.prototype.types->name()), Digest{entry.items != nullptr ? 1U : 0U});
    arguments = bytes.last(in.remaining());
  }

  Digest function;  ///< In this build.
  Digest types;     ///< In any.
  std::span<const std::byte> arguments;
};

}  // namespace

void Keys::inspect(Value& value) {
  value.digests = std::make_shared<ValueDigests>();
  if (value.nested().empty()) value.digests->of_bytes = hash(value.bytes().span());
}

Memo::Key Keys::of_call(const Memo::Invocation& call) {
  const Callee callee(build_, call.function, call.arguments);
  Digest identity = callee.function;
  Reach reach = Reach::this_build;
  if (!call.name.empty()) {
    const Digest name = combine(Sort::name, hash(call.name), hash(call.version), callee.types);
    if (names_.claim(name, callee.function, call.name)) reach = Reach::any_build;
    identity = reach == Reach::any_build ? name : combine(Sort::name, name, callee.function);
  }
  const std::optional<Digest> arguments = of_bytes(callee.arguments, call.handles, reach);
  const std::optional<Digest> store = call.store != nullptr ? of_value(*call.store, reach) : Digest();
  if (!arguments || !store) return {};
  return {combine(Sort::call, identity, *arguments, *store, call.parent,
                  Digest{static_cast<std::uint64_t>(call.team)}),
          reach};
}

Memo::Key Keys::of_item(const Memo::Key& call, std::span<const std::byte> item,
                        std::span<const std::shared_ptr<Value>> handles) {
  if (call.reach == Reach::none) return {};
  const std::optional<Digest> contents = of_bytes(item, handles, call.reach);
  if (!contents) return {};
  return {combine(Sort::item, call.digest, *contents), call.reach};
}

/// Hashes the bytes with the digest of each handle's value in place of its id.
std::optional<Digest> Keys::of_bytes(std::span<const std::byte> bytes,
                                     std::span<const std::shared_ptr<Value>> handles, Reach reach) {
  if (handles.empty()) return hash(bytes);
  constexpr unsigned top_byte = 56;
  using Known = std::pair<std::uint64_t, Digest>;
  std::vector<Known> known;
  std::bitset<256> top_bytes;
  for (const std::shared_ptr<Value>& handle : handles) {
    const std::optional<Digest> digest = of_value(*handle, reach);
    if (!digest) return std::nullopt;
    known.emplace_back(handle->id(), *digest);
    top_bytes.set(handle->id() >> top_byte);
  }
  std::ranges::sort(known, {}, &Known::first);

  Buffer parts;
  std::size_t start = 0;
  for (std::size_t at = 0; at + sizeof(std::uint64_t) <= bytes.size(); ++at) {
    const auto word = Reader(bytes.subspan(at)).get<std::uint64_t>();
    if (!top_bytes[word >> top_byte]) continue;
    const auto found = std::ranges::lower_bound(known, word, {}, &Known::first);
    if (found == known.end() || found->first != word) continue;
    parts.put(hash(bytes.subspan(start, at - start)));
    parts.put(found->second);
    start = at + sizeof(word);
    at = start - 1;
  }
  parts.put(hash(bytes.subspan(start)));
  return hash(parts.span(), Sort::parts);
}

std::optional<Digest> Keys::of_value(Value& value, Reach reach) {
  if (value.role == Value::Role::state) return std::nullopt;
  if (!value.digests) inspect(value);
  ValueDigests& digests = *value.digests;
  if (value.role == Value::Role::data && digests.of_bytes) return digests.of_bytes;
  std::optional<Memo::Key>& key = reach == Reach::any_build ? digests.for_any_build : digests.for_this_build;
  if (!key) {
    const std::optional<Digest> digest = value.role == Value::Role::recipe
                                             ? of_recipe(value, reach)
                                             : of_bytes(value.bytes().span(), value.nested(), reach);
    key = digest ? Memo::Key{*digest, reach} : Memo::Key();
  }
  return key->reach != Reach::none ? std::optional(key->digest) : std::nullopt;
}

/// A local has no name, so between builds its types and its arguments stand in for one.
std::optional<Digest> Keys::of_recipe(Value& recipe, Reach reach) {
  const Bytes bytes = recipe.bytes();
  Reader in(bytes.span());
  const std::span<const std::byte> call = in.take(bytes.size() - sizeof(FunctionId));
  const Callee callee(build_, in.get<FunctionId>(), call);
  const std::optional<Digest> arguments = of_bytes(callee.arguments, recipe.nested(), reach);
  if (!arguments) return std::nullopt;
  const Digest name = combine(Sort::local, callee.types, *arguments);
  if (reach == Reach::any_build && names_.claim(name, callee.function, {})) return name;
  return combine(Sort::local, name, callee.function);
}

}  // namespace drover::detail::journal
