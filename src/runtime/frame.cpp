#include "runtime/frame.hpp"

#include <drover/error.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <exception>

#include "runtime/value.hpp"
#include "runtime/worker.hpp"
#include "wire/registry.hpp"

namespace drover::detail {
namespace {

void put_keep(Message& out, AttemptId attempt, Handles& handles) {
  if (handles.empty()) return;
  put_record(out, Record::keep, attempt);
  put_handles(out, handles);
  handles.clear();
}

}  // namespace

void blame_op(std::uint64_t index) {
  throw Error(
      fmt::format("the op of reduce, on reaching item {}, threw {}", index, describe_current_exception()));
}

Frame::Frame(Worker& worker, std::shared_ptr<Batch> batch, const Order& order, Frame* below)
    : worker_(worker),
      batch_(std::move(batch)),
      order_(order),
      below_(below),
      depth_(below != nullptr ? below->depth_ + 1 : 1),
      stop_(order.stopped),
      end_(order.count) {
  first = order.first;
  count = order.count;
  progress_ = &own_progress_;
  if (worker.trail_ == nullptr || depth_ > std::ssize(worker.trail_->steps)) return;
  step_ = &worker.trail_->steps[depth_ - 1];
  progress_ = &step_->item;
  step_->item = 0;
  step_->is_slice = count > 0;
  step_->attempt = order.attempt;
}

std::string Frame::label() const {
  return work_label(order_.task, order_.name, first + item(), std::min(count, 1U));
}

std::string_view Frame::label(std::span<char> room) const {
  return write_label(room, order_.task, order_.name, first + item(), std::min(count, 1U));
}

std::vector<int> Frame::team() const {
  std::vector<int> members(order_.team.size() / sizeof(int));
  Reader(order_.team).read(members.data(), members.size() * sizeof(int));
  return members;
}

TaskHook& Frame::add_hook(std::unique_ptr<TaskHook> hook) {
  const Lock lock(worker_.mutex_);
  hooked_item_ = item();
  limit_.store(0, std::memory_order_relaxed);
  return *hooks_.emplace_back(std::move(hook));
}

void Frame::finish_hooks(const std::string* failure) {
  if (hooks_.empty()) return;
  std::exception_ptr thrown;
  // By index, because one hook's `finish` may add another.
  for (std::size_t i = 0; i < hooks_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    try {
      hooks_[i]->finish(failure);
    } catch (...) {
      if (!thrown) thrown = std::current_exception();
    }
  }
  hooks_.clear();
  if (thrown && failure == nullptr) std::rethrow_exception(thrown);
}

void Frame::report_effect() {
  const Lock lock(worker_.mutex_);
  put_record(worker_.outbox_, Record::effect, order_.attempt);
  worker_.outbox_.body.put<std::uint64_t>(first + item());
}

bool Frame::report_unrepeatable(bool asks_consent) {
  const std::uint32_t running = item();
  if (std::exchange(unrepeatable_item_, running) == running && !asks_consent) return false;
  if (count > 0) ship_finished();
  limit_.store(0, std::memory_order_relaxed);
  put_record(worker_.outbox_, Record::unrepeatable, order_.attempt);
  worker_.outbox_.body.put<std::uint64_t>(first + running);
  worker_.outbox_.body.put<std::uint8_t>(asks_consent ? 1 : 0);
  return true;
}

void Frame::forbid_repeat() {
  note_effect();
  const bool asks = order_.needs_consent && consented_item_ != item();
  if (const Lock lock(worker_.mutex_); !report_unrepeatable(asks)) return;
  worker_.flush();
  if (!asks) return;
  std::optional<Message> reply;
  worker_.wait([&] { return (reply = worker_.take(Channel::consent)).has_value(); });
  if (Reader(reply.value().body.span()).get<std::uint8_t>() == 0) {
    throw Error(label() +
                " is cancelled and may not add to an array, because the task that submitted it runs again.");
  }
  consented_item_ = item();
}

bool Frame::begin_slowly(std::uint32_t item) {
  finish_hooks(nullptr);
  Lock lock(worker_.mutex_);
  hooked_item_ = no_item;
  // An item that cannot run again must be known to be done before the next one has a chance to crash.
  if (item > 0 && unrepeatable_item_ == item - 1) {
    ship_finished();
    lock.unlock();
    worker_.flush();
    lock.lock();
  }
  // Without the fence, every item comes this way, and the mutex keeps the two threads in step.
  if (can_fence_all_threads()) limit_.store(end_, std::memory_order_relaxed);
  return item < end_;
}

std::byte* Frame::flat_results(std::size_t size) {
  const Lock lock(worker_.mutex_);
  flat_size_ = static_cast<std::ptrdiff_t>(size);
  // Another core has read this memory last. Filling it at once takes it back twice as fast as the loop would.
  std::byte* const room = results_.extend(size * count);
  std::fill_n(room, size * count, std::byte{0});
  return room;
}

void Frame::commit(std::uint32_t items) {
  constexpr std::size_t largest_parcel = std::size_t{256} << 10U;
  finish_hooks(nullptr);
  Lock lock(worker_.mutex_);
  const bool full = !results_.empty() && results_.size() + result.size() > largest_parcel;
  // The journal needs each item's result by itself, and must hear first if one may be a partial one.
  if (full || order_.watched) ship_finished();
  if (order_.watched && saw_stop_) put_record(worker_.outbox_, Record::curtailed, order_.attempt);
  if (results_.empty()) {
    results_.swap(result);
  } else {
    results_.write(result.span());
    result.truncate(0);
  }
  if (!result.handles.empty())
    std::ranges::move(std::exchange(result.handles, {}), std::back_inserter(results_.handles));
  committed_ = items;
  lock.unlock();
  if (full) worker_.flush();
}

void Frame::give_back_unstarted() {
  if (item() + 1 >= end_) return;
  limit_.store(0, std::memory_order_relaxed);
  fence_all_threads();
  // The loop has either not passed `begin` for a later item, or will now see the limit and take the mutex.
  // It may have shipped an item's result before beginning the next, and the root needs one to be left.
  const std::uint32_t end = std::max(item(), shipped_) + 1;
  if (end >= end_) return;
  end_ = end;
  put_record(worker_.outbox_, Record::trim, order_.attempt);
  worker_.outbox_.body.put<std::uint64_t>(first + end);
}

/// Ships the results so far, unless they are all there will be: the last item's goes with the end.
void Frame::ship_finished() {
  const std::uint32_t done = flat_size_ >= 0 ? std::min({item(), hooked_item_, end_ - 1}) : committed_;
  if (done <= shipped_ || done >= end_) return;
  put_keep(worker_.outbox_, order_.attempt, results_.handles);
  put_record(worker_.outbox_, Record::partial, order_.attempt);
  worker_.outbox_.body.put(done - shipped_);
  put_results(done);
}

void Frame::put_results(std::uint32_t until) {
  if (flat_size_ >= 0 && (shipped_ > 0 || until < count)) {
    worker_.outbox_.put_blob(results_.span().subspan(shipped_ * flat_size_, (until - shipped_) * flat_size_));
  } else {
    worker_.outbox_.take_blob(results_);
  }
  shipped_ = until;
}

void Frame::report_end(const std::string* failure, Nanos start, Nanos elapsed) {
  Message& out = worker_.outbox_;
  if (AttemptId own = order_.attempt;
      step_ != nullptr && !step_->attempt.compare_exchange_strong(own, no_attempt))
    raise(SIGKILL);
  if (saw_stop_) put_record(out, Record::curtailed, order_.attempt);
  if (order_.traced || waited_ > Nanos(0)) out.body.put(Record::timing, order_.attempt, start, waited_);
  if (failure != nullptr) {
    if (count > 0) ship_finished();
    out.body.put(Record::failed, order_.attempt, elapsed);
    return out.put_text(*failure);
  }
  put_keep(out, order_.attempt, count > 0 ? results_.handles : result.handles);
  out.body.put(Record::done, order_.attempt, elapsed);
  if (count > 0) return put_results(end_);
  out.take_blob(result);
}

}  // namespace drover::detail
