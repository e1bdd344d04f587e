#include "runtime/fault.hpp"

#include <drover/detail/stream.hpp>

#include <fmt/core.h>

#include "runtime/node.hpp"

namespace drover::detail {

const TaskError& look_at(Fault& fault) noexcept {
  fault.seen = true;
  if (fault.cause) fault.cause->seen = true;
  return fault.error;
}

void FaultLog::add(std::shared_ptr<Fault> fault) {
  // A dependant's failure is news only through its cause, which is in the log already.
  if (fault->seen || fault->cause) return;
  if (faults_.size() >= sweep_at_) forget_seen();
  faults_.push_back(std::move(fault));
}

void FaultLog::forget_seen() {
  constexpr std::size_t slack = 64;
  std::erase_if(faults_, [](const auto& fault) { return fault->seen.load(); });
  sweep_at_ = 2 * faults_.size() + slack;
}

const Fault* FaultLog::first_unseen() {
  forget_seen();
  return faults_.empty() ? nullptr : faults_.front().get();
}

bool FaultLog::report_unseen() {
  constexpr std::size_t shown = 10;
  forget_seen();
  if (faults_.empty()) return false;
  std::string text = fmt::format(
      "nobody looked at {} failure{}. Call get(), ok() or error() on a future to handle its failure.",
      faults_.size(), faults_.size() == 1 ? "" : "s");
  for (std::size_t i = 0; i < std::min(faults_.size(), shown); ++i) {
    text += fmt::format("\n  {}", faults_[i]->error.what());
  }
  if (faults_.size() > shown) text += fmt::format("\n  and {} more", faults_.size() - shown);
  report(text);
  faults_.clear();
  return true;
}

}  // namespace drover::detail
