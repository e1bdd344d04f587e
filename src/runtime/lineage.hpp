#pragma once

#include <cstdint>
#include <map>
#include <memory>

namespace drover::detail {

struct Work;

/// An attempt that has submitted nested tasks, which may outlive it. If it is made again, so are they, and
/// only one of the two broods may add to a sum.
struct Ancestor {
  std::shared_ptr<Ancestor> above;
  Work* work = nullptr;    ///< Null once the root has let go of the attempt.
  std::uint64_t item = 0;  ///< Its index, in a map.
  bool is_final = false;   ///< No attempt will follow it.

  /// Whether another attempt has taken its place, or is about to.
  [[nodiscard]] bool is_replaced() const noexcept;
};

/// A job's place among nested tasks. Only a job that may be run again has one, and its descendants.
class Lineage {
 public:
  explicit Lineage(std::shared_ptr<Ancestor> parent = nullptr) : parent_(std::move(parent)) {}
  Lineage(const Lineage&) = delete;
  Lineage& operator=(const Lineage&) = delete;
  ~Lineage() { forget_attempt(); }

  [[nodiscard]] const std::shared_ptr<Ancestor>& parent() const noexcept { return parent_; }
  /// The current attempt of `work`, whose lineage this is, at this item.
  std::shared_ptr<Ancestor> as_ancestor(Work& work, std::uint64_t item);
  /// These items have had their last attempt.
  void make_final(std::uint64_t first, std::uint64_t count);
  /// What is not final by now has been replaced.
  void forget_attempt() noexcept;

 private:
  std::shared_ptr<Ancestor> parent_;
  std::map<std::uint64_t, std::shared_ptr<Ancestor>> items_;
};

}  // namespace drover::detail
