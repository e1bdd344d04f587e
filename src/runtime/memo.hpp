#pragma once

#include <drover/detail/registry.hpp>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/service.hpp"

namespace drover::detail {

/// A hash that is long enough to stand for what was hashed.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  friend auto operator<=>(const Digest&, const Digest&) = default;
};

/// The root's service that knows the results of earlier runs, if there is one. Its channel is `memo`.
class Memo : public Service {
 public:
  /// Which runs a result is good for.
  enum class Reach : std::uint8_t { none, this_build, any_build };

  struct Key {
    Digest digest{};
    Reach reach = Reach::none;
  };

  /// A task, or all that the items of a map have in common.
  struct Invocation {
    FunctionId function = 0;
    std::string_view name{};
    std::string_view version{};
    int team = 0;
    std::span<const std::byte> arguments{};  ///< They start with the function's own bytes.
    std::span<const std::shared_ptr<Value>> handles{};
    Value* store = nullptr;
    Digest parent{};  ///< The key of the task that submitted it.
  };

  struct Entry {
    Key key{};
    std::optional<std::span<const std::byte>> result{};  ///< Valid as long as the memo.
  };

  /// Without the node's lock: a new value, which no other thread knows yet.
  virtual void inspect(Value& value) = 0;

  /// All values that the call refers to must exist.
  virtual Key identify(const Invocation& call) = 0;
  /// The key of an item of a map; that of a task is its empty item's. `recall` is quicker for a key that was
  /// made a few keys earlier.
  virtual Key identify_item(const Key& call, std::span<const std::byte> item,
                            std::span<const std::shared_ptr<Value>> handles) = 0;
  /// Looks up an item's key. Each call with the same contents gets the next key.
  virtual Entry recall(const Key& item) = 0;
  virtual void remember(const Key& key, Bytes result) = 0;

  void receive(Message& /*message*/) final { throw_garbled("it is for a service that takes no messages"); }
};

/// What decides whether the memo may have a job's results.
struct MemoLedger {
  /// Counts what a skipped task would leave undone: its effects, and nested tasks that the memo lacks.
  using Debt = std::shared_ptr<std::size_t>;

  /// Adds one to the debt of the task, or of the item at this index.
  const Debt& charge(std::uint64_t item);
  [[nodiscard]] bool is_clear(std::uint64_t item) const;

  std::map<std::uint64_t, Debt> debts;  ///< Of the current attempt.
  bool has_handles = false;             ///< In its result. They mean nothing to another run.

  // For a task.
  std::string version;
  Memo::Entry entry;
  Digest parent;
  Debt parents_debt;
};

}  // namespace drover::detail
