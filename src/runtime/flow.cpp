#include "runtime/flow.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/root.hpp"

namespace drover::detail {
namespace {

/// Two or three pieces of this length fill a worker's queue, so one is always there when another ends.
constexpr double piece_nanos = 400'000;
/// Small enough to stay in a core's cache on its way.
constexpr double piece_bytes = 256 << 10U;
constexpr std::size_t window_bytes = std::size_t{16} << 20U;
constexpr std::size_t backlog_bytes = std::size_t{1} << 20U;
constexpr std::size_t bytes_per_worker = std::size_t{512} << 10U;
constexpr std::uint64_t least_backlog = 1024;
/// What holding a run costs beyond its results.
constexpr std::size_t run_overhead = 256;

std::size_t cost_of(const Run& run) { return run.bytes.size() + run_overhead; }

Block::End start_of(const Lot& lot, std::uint64_t index) {
  const std::uint64_t i = index - lot.first;
  return lot.ends.empty() || i == 0 ? Block::End{i * lot.item_size, 0} : lot.ends[i - 1];
}

}  // namespace

Bytes Span::bytes() const {
  const std::size_t begin = start_of(*lot, first).bytes;
  return lot->bytes.slice(begin, start_of(*lot, first + count).bytes - begin);
}

std::span<const std::shared_ptr<Value>> Span::handles() const {
  const std::size_t begin = start_of(*lot, first).handles;
  return std::span(lot->handles).subspan(begin, start_of(*lot, first + count).handles - begin);
}

Span Span::split(std::uint64_t kept) {
  return {lot, first + kept, std::exchange(count, kept) - kept, suspect};
}

Work::Extent Piece::extent() const noexcept {
  return {flow->id_, flow->options_.name, span.first, span.count, items_done};
}

std::shared_ptr<Value> Piece::store() const { return flow->store_; }

void Piece::describe(Order& order, ValueTable& values, int process) {
  items_done = 0;
  input = span.bytes();
  order.task = flow->id_;
  order.function = flow->function_;
  order.arguments = {input.span(), &input};
  order.count = static_cast<std::uint32_t>(span.count);
  order.first = span.first;
  order.setup = flow->setup_->id();
  order.name = flow->options_.name;
  values.send(*flow->setup_, process);
  for (const auto& handle : span.handles()) values.send(*handle, process);
  if (flow->store_) {
    order.store = flow->store_->id();
    values.send(*flow->store_, process);
  }
}

void Piece::on_partial(std::uint32_t count, const Blob& results, Handles handles) {
  if (count >= span.count) throw_garbled("it has results for items that were not sent");
  Span rest = span.split(count);
  Run run{span.first, count, results.keep(), std::move(handles), nullptr, nullptr};
  if (ledger) remember(run);
  if (lineage) lineage->make_final(run.first, run.count);
  flow->deliver(std::move(run));
  span = std::move(rest);
  items = static_cast<std::uint32_t>(span.count);
  items_done += count;
  if (rules) rules->repeatable = span.first >= repeatable_from;
}

void Piece::keep_before(std::uint64_t index) {
  if (index <= span.first) throw_garbled("it gives back items that have run");
  if (index - span.first < span.count) flow->give_back(span.split(index - span.first));
  items = static_cast<std::uint32_t>(span.count);
  repeatable_from = std::min(repeatable_from, span.first + span.count);
}

void Piece::on_result(const Blob& results, Handles handles, ValueTable& /*values*/) {
  result.bytes = results.keep();
  result.handles = std::move(handles);
  // The scheduler divides the attempt's time by this.
  items += items_done;
}

void Piece::on_failure(std::uint32_t item) {
  // The results of the items before a crash died with the child, so those items run again if they may.
  if (item > items_done && item - items_done < span.count && repeatable_from <= span.first) {
    Span rest = span.split(item - items_done);
    flow->give_back(std::exchange(span, std::move(rest)));
  }
  keep_before(std::max(span.first + 1, repeatable_from));
}

void Piece::on_unrepeatable(std::uint64_t index) {
  repeatable_from = std::max(repeatable_from, index + 1);
  edit_rules().repeatable = false;
}

void Piece::on_end(Root& /*root*/, std::shared_ptr<Fault> fault) {
  --flow->unresolved_;
  flow->window_used_ -= charge;
  if (fault && fault->error.kind() == Failure::worker_lost && span.count > 1) {
    span.suspect = true;
    flow->give_back(span.split(std::max(span.first, repeatable_from) - span.first));
    if (span.count == 0) return;
  }
  if (fault) result = {};
  result.first = span.first;
  result.count = span.count;
  result.fault = std::move(fault);
  if (ledger) remember(result);
  if (lineage) lineage->make_final(result.first, result.count);
  flow->deliver(std::move(result));
}

void Piece::on_retire() {
  const std::shared_ptr<Flow> owner = flow;
  owner->pieces_.erase(this);
}

Flow::Flow(Root& root, StreamPlan& plan, TaskOptions options, std::shared_ptr<Value> setup,
           std::shared_ptr<Value> store)
    : root_(root),
      id_(root.next_map_id()),
      function_(plan.function),
      kind_(root.kind_of(plan.function, reinterpret_cast<std::uintptr_t>(plan.setup.address))),
      options_(std::move(options)),
      inputs_(std::move(plan.setup.inputs)),
      setup_(std::move(setup)),
      store_(std::move(store)),
      delivery_(plan.delivery),
      item_size_(plan.item_size),
      result_size_(delivery_ == Delivery::folded ? 0 : static_cast<double>(plan.result_size)),
      result_size_varies_(result_size_ < 0),
      workers_(options_.worker ? 1 : root.roster().workers().size()),
      one_by_one_(options_.timeout || options_.team || (root.scheduler().round_robin() && !options_.worker)),
      memo_(root.memo()),
      size_(plan.size) {}

void Flow::add(Block&& block) {
  if (block.count == 0 || cancelled_) return;
  root_.count_submitted(block.count);
  auto lot = std::make_shared<Lot>();
  lot->first = std::exchange(read_, read_ + block.count);
  lot->item_size = item_size_ >= 0 ? item_size_ : block.ends.back().bytes / block.count;
  lot->handles = std::move(block.bytes.handles);
  lot->bytes = Bytes(std::move(block.bytes));
  lot->ends = std::move(block.ends);
  if (memo_ != nullptr) {
    lot->entries.resize(block.count);
    unknown_.push_back(lot);
    if (key_) look_up();
  }
  give_back({.lot = lot, .first = lot->first, .count = block.count});
}

void Flow::give_back(Span span) {
  if (cancelled_ || span.count == 0) return;
  backlog_items_ += span.count;
  backlog_bytes_ += span.count * span.lot->item_size;
  backlog_.emplace(span.first, std::move(span));
}

std::uint64_t Flow::piece_size(const Span& span) const noexcept {
  if (one_by_one_ || span.suspect || kind_.nanos_per_item < 0 || result_size_ < 0) return 1;
  const double bytes = std::max({static_cast<double>(span.lot->item_size), result_size_, 1.0});
  auto size =
      static_cast<std::uint64_t>(std::min(piece_nanos / (kind_.nanos_per_item + 1), piece_bytes / bytes));
  // Near the end, what is left is spread over all workers.
  if (input_ended_ && unresolved_ < workers_)
    size = std::min(size, backlog_items_ / (workers_ - unresolved_) + 1);
  return std::max<std::uint64_t>(size, 1);
}

std::size_t Flow::most_pieces() const noexcept {
  constexpr double few = 4;
  constexpr double many = 1024;
  if (!one_by_one_ || kind_.nanos_per_item < 0) return workers_ * static_cast<std::size_t>(few);
  return workers_ *
         static_cast<std::size_t>(std::clamp(few * piece_nanos / (kind_.nanos_per_item + 1), few, many));
}

void Flow::replenish() {
  while (!backlog_.empty() && unresolved_ < most_pieces()) {
    // Items that come back are always sent again: the driver may be waiting for just those.
    const bool again = backlog_.begin()->first < issued_;
    const bool room = window_used_ < window_bytes + bytes_per_worker * workers_;
    if (!again && !room && unresolved_ + runs_.size() >= 2 * workers_) return;

    const Span& next = backlog_.begin()->second;
    const std::uint64_t size = memo_ != nullptr ? uniform_size(next) : piece_size(next);
    auto entry = backlog_.extract(backlog_.begin());
    Span span = entry.mapped();
    if (size < span.count) {
      entry.mapped() = span.split(size);
      entry.key() = entry.mapped().first;
      backlog_.insert(backlog_.begin(), std::move(entry));
    }
    backlog_items_ -= span.count;
    backlog_bytes_ -= span.count * span.lot->item_size;
    issued_ = std::max(issued_, span.first + span.count);
    submit(std::move(span));
  }
}

void Flow::submit(Span span) {
  Gates gates;
  root_.collect_gates(inputs_, options_.after, gates);
  auto owned = std::make_unique<Piece>();
  Piece& piece = *owned;
  pieces_.emplace(&piece, std::move(owned));
  piece.flow = shared_from_this();
  piece.kind = &kind_;
  piece.items = static_cast<std::uint32_t>(span.count);
  piece.adopt(options_);
  if (memo_ != nullptr) piece.open_ledger();
  if (span.suspect) piece.edit_rules().losses = 1;
  piece.charge = span.count * (span.lot->item_size + static_cast<std::size_t>(std::max(result_size_, 0.0)));
  piece.span = std::move(span);
  window_used_ += piece.charge;
  ++unresolved_;
  root_.schedule(piece, gates.list);
}

void Flow::deliver(Run run) {
  if (cancelled_) return;
  ended_ += run.count;
  root_.count_ended(run.fault.get(), run.count);
  if (result_size_varies_ && !run.fault) {
    // Quick to rise and slow to fall, because too low a guess is what overruns the window.
    const double size = static_cast<double>(run.bytes.size()) / static_cast<double>(run.count);
    result_size_ = std::max(size, (result_size_ + size) / 2);
  }
  if (delivery_ == Delivery::first_failure) {
    if (!run.fault || (!runs_.empty() && runs_.begin()->first < run.first)) return;
    if (!runs_.empty()) window_used_ -= cost_of(runs_.extract(runs_.begin()).mapped());
  }
  window_used_ += cost_of(run);
  const std::uint64_t key = delivery_ == Delivery::as_completed ? next_ + runs_.size() : run.first;
  runs_.emplace(key, std::move(run));
}

std::uint64_t Flow::appetite() const noexcept {
  if (input_ended_ || cancelled_) return 0;
  if (backlog_bytes_ > backlog_bytes + bytes_per_worker * workers_) return 0;
  const std::uint64_t wanted = std::max<std::uint64_t>(least_backlog, backlog_items_wanted());
  return backlog_items_ < wanted ? wanted : 0;
}

/// Enough for each worker's queue to be filled once more while the driver is away.
std::uint64_t Flow::backlog_items_wanted() const noexcept {
  const double per_piece = kind_.nanos_per_item < 0 ? 1 : piece_nanos / (kind_.nanos_per_item + 1) + 1;
  return 4 * workers_ * static_cast<std::uint64_t>(std::min(per_piece, piece_bytes));
}

std::optional<std::uint64_t> Flow::unread() const noexcept {
  if (input_ended_ || cancelled_) return 0;
  return size_ ? std::optional(*size_ - std::min(*size_, read_)) : std::nullopt;
}

bool Flow::has_news() const noexcept {
  if (cancelled_ || complete()) return true;
  return delivery_ != Delivery::first_failure && !runs_.empty() && runs_.begin()->first == next_;
}

bool Flow::take(Run& run) {
  if (cancelled_) throw TaskError(Failure::cancelled, fmt::format("map {} was cancelled", id_));
  if (runs_.empty()) return false;
  run = std::move(runs_.extract(runs_.begin()).mapped());
  run.values = &root_.node().values();
  window_used_ -= cost_of(run);
  next_ += delivery_ == Delivery::as_completed ? 1 : run.count;
  if (run.fault) root_.faults().add(run.fault);
  return true;
}

void Flow::cancel() {
  if (std::exchange(cancelled_, true)) return;
  root_.count_dropped(read_ - ended_);
  backlog_.clear();
  runs_.clear();
  // Cancelling a piece may destroy it, and no other.
  for (auto piece = pieces_.begin(); piece != pieces_.end();) root_.scheduler().cancel(*(piece++)->second);
}

}  // namespace drover::detail
