#pragma once

#include <drover/error.hpp>

#include <cstddef>
#include <iterator>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

namespace drover {

/// The input range that `in_batches` returns. Like the stream below it, it can be walked once.
template <std::ranges::input_range Stream>
class Batches {
 public:
  using Batch = std::vector<std::ranges::range_value_t<Stream>>;

  class iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    iterator() = default;
    explicit iterator(Batches* batches) : batches_(batches) {}

    /// The batch may be moved from.
    Batch& operator*() const { return batches_->batch_; }
    iterator& operator++() {
      batches_->cut();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return batches_->ended_; }

   private:
    Batches* batches_ = nullptr;
  };

  Batches(Stream stream, std::size_t size) : stream_(std::move(stream)), size_(size) {
    if (size == 0) throw Error("in_batches needs a batch size of at least 1");
  }

  /// After a loop was left early, a new one goes on with the next batch.
  iterator begin() {
    cut();
    return iterator(this);
  }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

 private:
  // The stream advances only when another item is needed: on a live one, that may mean a long wait.
  bool advance() {
    if (!position_) {
      position_.emplace(std::ranges::begin(stream_));
    } else if (*position_ != std::ranges::end(stream_)) {
      ++*position_;
    }
    return *position_ != std::ranges::end(stream_);
  }

  void cut() {
    batch_.clear();
    while (batch_.size() < size_ && advance()) batch_.push_back(**position_);
    ended_ = batch_.empty();
  }

  Stream stream_;
  std::size_t size_;
  std::optional<std::ranges::iterator_t<Stream>> position_;
  Batch batch_;
  bool ended_ = false;
};

/// Cuts a stream, which may be endless, into vectors of `size` items. The last may be shorter, but none is
/// empty. It owns a temporary range, and refers to any other.
template <std::ranges::viewable_range Stream>
Batches<std::views::all_t<Stream>> in_batches(Stream&& stream, std::size_t size) {
  return {std::views::all(std::forward<Stream>(stream)), size};
}

}  // namespace drover
