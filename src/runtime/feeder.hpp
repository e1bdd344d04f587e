#pragma once

#include <drover/detail/stream.hpp>

#include <exception>
#include <memory>

#include "runtime/flow.hpp"

namespace drover::detail {

/// The driver's side of a map: it reads the user's range, on the driver's thread and without the lock.
class Feeder final : public Stream {
 public:
  /// Starts the map.
  Feeder(Root& root, StreamPlan&& plan, const TaskOptions& options);
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;
  ~Feeder() override;

  bool next(Run& run) override;

 private:
  /// Reads one block, with `lock` released meanwhile, and returns how many items it had.
  std::size_t feed(Root& root, Lock& lock);

  std::shared_ptr<Anchor> anchor_;
  std::shared_ptr<Flow> flow_;
  std::unique_ptr<Source> source_;
  std::exception_ptr source_error_;
  std::size_t block_items_ = 1;
  bool source_is_slow_ = false;
};

/// Makes a local's recipe from the call that builds it.
std::shared_ptr<Value> share_recipe(ValueTable& values, Call& call);

}  // namespace drover::detail
