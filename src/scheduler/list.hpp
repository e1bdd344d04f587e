#pragma once

#include <utility>

namespace drover::scheduler {

/// A place in a `List`. `Tag` tells apart the links of an object that is in several lists.
template <class Tag = void>
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { unlink(); }

  [[nodiscard]] bool linked() const noexcept { return next_ != this; }

  void unlink() noexcept {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  template <class, class>
  friend class List;

  Link* previous_ = this;
  Link* next_ = this;
};

/// A list threaded through its elements, so that joining and leaving take no allocation and no search.
template <class T, class Tag = void>
class List {
 public:
  [[nodiscard]] bool empty() const noexcept { return !head_.linked(); }
  [[nodiscard]] T* front() const noexcept { return element(head_.next_); }
  [[nodiscard]] T* back() const noexcept { return element(head_.previous_); }
  [[nodiscard]] T* next(const Link<Tag>& link) const noexcept { return element(link.next_); }
  [[nodiscard]] T* previous(const Link<Tag>& link) const noexcept { return element(link.previous_); }

  /// Each of these first takes the element out of the list that it is in.
  void push_back(Link<Tag>& link) noexcept { insert_before(head_, link); }
  void push_front(Link<Tag>& link) noexcept {
    link.unlink();
    insert_before(*head_.next_, link);
  }
  static void insert_before(Link<Tag>& place, Link<Tag>& link) noexcept {
    link.unlink();
    link.next_ = &place;
    link.previous_ = std::exchange(place.previous_, &link);
    link.previous_->next_ = &link;
  }

 private:
  T* element(Link<Tag>* link) const noexcept { return link == &head_ ? nullptr : static_cast<T*>(link); }

  Link<Tag> head_;
};

}  // namespace drover::scheduler
