#include "array/ledger.hpp"

#include <fmt/core.h>

#include "array/protocol.hpp"
#include "runtime/root.hpp"

namespace drover::detail {

ArrayLedger::ArrayLedger(Root& root, std::string name, std::uint64_t chunks, std::vector<Holder> holders)
    : root_(root), name_(std::move(name)), chunks_(chunks), holders_(std::move(holders)) {
  open_.state = Signal::State::open;
}

/// Returns whether the chunk has been put. If not, its writer will tell.
bool ArrayLedger::watch(std::uint64_t chunk) {
  const std::shared_ptr<Segment>& segment = holder_of(chunk).segment;
  if (!segment) return !far_puts_.empty() && far_puts_[chunk];
  return (segment->add_marks(chunk / holders_.size(), mark::watched) & mark::put) != 0;
}

Signal& ArrayLedger::gate(std::uint64_t chunk) {
  if (chunk >= chunks_) throw_garbled("it names a chunk that does not exist");
  const bool lost = root_.node().is_lost(holder_of(chunk).process);
  if (!lost && watch(chunk)) return open_;
  const auto [place, fresh] = waits_.try_emplace(chunk);
  Signal& signal = place->second;
  if (fresh) signal.name = fmt::format("chunk {} of {}", chunk, name_);
  if (lost) fail(chunk, signal);
  return signal;
}

void ArrayLedger::note_put(std::uint64_t chunk) {
  if (chunk >= chunks_) throw_garbled("it names a chunk that does not exist");
  if (!holder_of(chunk).segment) {
    far_puts_.resize(chunks_);
    far_puts_[chunk] = true;
  }
  const auto wait = waits_.find(chunk);
  if (wait == waits_.end() || wait->second.state != Signal::State::closed) return;
  root_.open(wait->second);
  // No job refers to a gate that has opened.
  waits_.erase(wait);
}

void ArrayLedger::note_loss(int process) {
  for (auto& [chunk, signal] : waits_) {
    if (holder_of(chunk).process == process) fail(chunk, signal);
  }
}

void ArrayLedger::fail(std::uint64_t chunk, Signal& signal) {
  if (signal.state != Signal::State::closed) return;
  signal.fault =
      std::make_shared<Fault>(Failure::worker_lost, describe_lost(chunk, name_, holder_of(chunk).process));
  root_.fail(signal);
}

}  // namespace drover::detail
