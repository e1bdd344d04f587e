// How tasks and maps take their results from the memo, and leave them there.

#include "runtime/memo.hpp"

#include <algorithm>

#include "runtime/flow.hpp"
#include "runtime/root.hpp"

namespace drover::detail {

const MemoLedger::Debt& MemoLedger::charge(std::uint64_t item) {
  Debt& debt = debts[item];
  if (!debt) debt = std::make_shared<std::size_t>(0);
  ++*debt;
  return debt;
}

bool MemoLedger::is_clear(std::uint64_t item) const {
  const auto debt = debts.find(item);
  return !has_handles && (debt == debts.end() || *debt->second == 0);
}

void Work::open_ledger() {
  ledger = std::make_unique<MemoLedger>();
  screened = true;
}

/// Ends the jobs whose results the memo has, and lets the others run. Returns whether there were any.
bool Root::screen() {
  bool any = false;
  while (auto* work = static_cast<Work*>(scheduler_.next_screened())) {
    any = true;
    if (work->recall(*this)) {
      scheduler_.skip(*work);
    } else {
      scheduler_.pass(*work);
    }
  }
  return any;
}

void Task::enrol(const TaskOptions* options, Work* parent, std::uint64_t item) {
  open_ledger();
  if (options != nullptr && !options->name.empty()) ledger->version = options->version.text();
  if (parent == nullptr || !parent->ledger) return;
  // Identical calls are counted for each parent, since a parent that is skipped submits none.
  ledger->parent = parent->key_of(item).digest;
  ledger->parents_debt = parent->ledger->charge(item);
}

bool Task::recall(Root& root) {
  Memo::Invocation call{.function = function,
                        .version = ledger->version,
                        .team = gang(),
                        .arguments = std::span(small).first(small_size),
                        .parent = ledger->parent};
  if (cargo) {
    call.name = cargo->name;
    call.arguments = cargo->arguments.span();
    call.handles = cargo->handles;
    call.store = cargo->store.get();
  }
  Memo& memo = *root.memo();
  ledger->entry = memo.recall(memo.identify_item(memo.identify(call), {}, {}));
  if (!ledger->entry.result) return false;
  on_start(root, std::max(pin, 0));
  on_result({*ledger->entry.result}, {}, root.node().values());
  return true;
}

void Task::remember(Memo& memo) {
  if (curtailed || ledger->entry.key.reach == Memo::Reach::none || !ledger->is_clear(0)) return;
  if (!ledger->entry.result) {
    memo.remember(ledger->entry.key,
                  value ? value->bytes() : Bytes::copy_of(std::span(small).first(small_size)));
  }
  if (ledger->parents_debt) --*ledger->parents_debt;
}

Memo::Key Piece::key_of(std::uint64_t item) const {
  const std::uint64_t index = item - span.lot->first;
  return index < span.lot->entries.size() ? span.lot->entries[index].key : Memo::Key();
}

bool Piece::recall(Root& /*root*/) {
  flow->identify();
  if (!span.entries().front().result) return false;
  Buffer results;
  for (const Memo::Entry& entry : span.entries()) results.write(*entry.result);
  result.bytes = Bytes(std::move(results));
  ledger.reset();
  return true;
}

/// The results are of one size, or there is only one.
void Piece::remember(const Run& run) const {
  if (curtailed || run.fault) return;
  const std::size_t size = run.bytes.size() / run.count;
  for (std::uint64_t i = 0; i < run.count; ++i) {
    const Memo::Key key = key_of(run.first + i);
    if (key.reach != Memo::Reach::none && ledger->is_clear(run.first + i))
      flow->memo_->remember(key, run.bytes.slice(i * size, size));
  }
}

/// Called once the map's inputs exist.
void Flow::identify() {
  if (key_) return;
  const Bytes recipe = setup_->bytes();
  key_ = memo_->identify({.function = function_,
                          .name = options_.name,
                          .version = options_.name.empty() ? std::string_view() : options_.version.text(),
                          .team = options_.team.value_or(0),
                          .arguments = recipe.span().first(recipe.size() - sizeof(FunctionId)),
                          .handles = setup_->nested(),
                          .store = store_.get()});
  if (key_->reach == Memo::Reach::none) {
    memo_ = nullptr;
    return unknown_.clear();
  }
  // A worker would fold the results of several items into one.
  if (delivery_ == Delivery::folded) one_by_one_ = true;
  look_up();
}

void Flow::look_up() {
  constexpr std::size_t lead = 16;
  for (const std::shared_ptr<Lot>& lot : std::exchange(unknown_, {})) {
    std::vector<Memo::Entry>& entries = lot->entries;
    Block::End start{0, 0};
    for (std::size_t i = 0; i < entries.size() + lead; ++i) {
      if (i >= lead) entries[i - lead] = memo_->recall(entries[i - lead].key);
      if (i >= entries.size()) continue;
      const Block::End end = lot->ends.empty() ? Block::End{start.bytes + lot->item_size, 0} : lot->ends[i];
      entries[i].key =
          memo_->identify_item(*key_, lot->bytes.span().subspan(start.bytes, end.bytes - start.bytes),
                               std::span(lot->handles).subspan(start.handles, end.handles - start.handles));
      start = end;
    }
  }
}

/// The size of the next piece, whose items the memo must have all or none of.
std::uint64_t Flow::uniform_size(const Span& span) const noexcept {
  constexpr std::size_t most_bytes = std::size_t{128} << 10U;
  if (!key_) return 1;
  const std::span<const Memo::Entry> entries = span.entries();
  std::uint64_t size = 0;
  if (entries.front().result) {
    for (std::size_t bytes = 0; size < span.count && entries[size].result && bytes < most_bytes; ++size)
      bytes += entries[size].result->size();
  } else {
    const std::uint64_t most = std::min(span.count, piece_size(span));
    while (size < most && !entries[size].result) ++size;
  }
  return size;
}

}  // namespace drover::detail
