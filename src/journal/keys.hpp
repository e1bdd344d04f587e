#pragma once

#include <array>
#include <optional>
#include <span>

#include "runtime/memo.hpp"

namespace drover::detail {

/// What is known of a value's contents. Guarded by the node's lock, once other threads know the value.
struct ValueDigests {
  std::optional<Digest> of_bytes;
  std::optional<Memo::Key> for_this_build;
  std::optional<Memo::Key> for_any_build;
};

namespace journal {

/// Decides which function of this build a name stands for.
class Names {
 public:
  virtual ~Names() = default;
  /// Whether results recorded under `name` are those of `function`. `label` is for messages, if not empty.
  virtual bool claim(const Digest& name, const Digest& function, std::string_view label) = 0;
};

/// Turns calls into keys, which depend on contents and never on ids. A change here is a change of format.
class Keys {
 public:
  Keys(Digest build, Names& names) : build_(build), names_(names) {}

  /// Hashes a new value ahead of its use. It needs no lock.
  static void inspect(Value& value);
  Memo::Key of_call(const Memo::Invocation& call);
  Memo::Key of_item(const Memo::Key& call, std::span<const std::byte> item,
                    std::span<const std::shared_ptr<Value>> handles);

 private:
  // Each of these gives nothing if it comes upon something that changes.
  std::optional<Digest> of_bytes(std::span<const std::byte> bytes,
                                 std::span<const std::shared_ptr<Value>> handles, Memo::Reach reach);
  std::optional<Digest> of_value(Value& value, Memo::Reach reach);
  std::optional<Digest> of_recipe(Value& recipe, Memo::Reach reach);

  Digest build_;
  Names& names_;
};

}  // namespace journal
}  // namespace drover::detail
