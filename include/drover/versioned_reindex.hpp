#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

namespace drover {

/// A change to the shape of a vector: some entries are erased, the others keep their order, and new ones
/// are appended. It carries anything that is indexed like the old vector over to the new one.
class Reindex {
 public:
  /// Leaves an empty vector empty.
  Reindex() = default;

  /// `erased` holds old indices, in any order. Throws `Error` if one is out of range or repeated.
  Reindex(std::size_t old_size, std::vector<std::size_t> erased, std::size_t appended);

  [[nodiscard]] std::size_t old_size() const noexcept { return old_size_; }
  [[nodiscard]] std::size_t new_size() const noexcept { return old_size_ - erased_.size() + appended_; }

  /// Where an entry went, or nothing if it was erased. Throws `Error` if there was no such entry.
  [[nodiscard]] std::optional<std::size_t> new_index(std::size_t old_index) const;

  /// Drops the values of erased entries, and gives `fill` to the appended ones.
  /// Throws `Error` unless `values` has the old size.
  template <class T>
  [[nodiscard]] std::vector<T> carry(std::vector<T> values,
                                     const typename std::vector<T>::value_type& fill = {}) const {
    erase_from(values);
    values.resize(new_size(), fill);
    return values;
  }

  bool operator==(const Reindex&) const = default;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(old_size_, erased_, appended_);
  }

 private:
  template <class T>
  friend Reindex erase_and_append(std::vector<T>&, std::vector<std::size_t>, std::vector<T>);

  void check_size(std::size_t size) const;

  template <class T>
  void erase_from(std::vector<T>& values) const {
    check_size(values.size());
    std::size_t gone = 0;
    for (std::size_t index = 0; index < values.size(); ++index) {
      if (gone < erased_.size() && erased_[gone] == index) {
        ++gone;
      } else if (gone > 0) {
        values[index - gone] = std::move(values[index]);
      }
    }
    values.erase(values.end() - static_cast<std::ptrdiff_t>(gone), values.end());
  }

  std::size_t old_size_ = 0;
  std::vector<std::size_t> erased_;  // Ascending.
  std::size_t appended_ = 0;
};

/// Erases the entries at the indices `erased`, appends `appended`, and returns what it did.
/// If an index is out of range or repeated, it throws `Error` and leaves `values` unchanged.
template <class T>
Reindex erase_and_append(std::vector<T>& values, std::vector<std::size_t> erased, std::vector<T> appended) {
  Reindex change(values.size(), std::move(erased), appended.size());
  change.erase_from(values);
  values.insert(values.end(), std::make_move_iterator(appended.begin()),
                std::make_move_iterator(appended.end()));
  return change;
}

}  // namespace drover
