#pragma once

#include <deque>
#include <string>
#include <vector>

#include "cli/source.hpp"

namespace drover::cli {

/// The combinations of the sources' rows, made one at a time: the last source changes fastest.
class Inputs {
 public:
  /// The options must outlive it. Only a `rewindable` one can `rewind`.
  Inputs(const InputOptions& options, bool rewindable);

  /// Appends the columns of the next combination.
  Read next(Fields& fields);
  void rewind();

  /// The names of the columns, known after the first combination; none without --header.
  [[nodiscard]] Fields names() const;
  /// The place of the last combination.
  [[nodiscard]] std::string where() const;
  /// After `waiting`, the descriptor to wait for.
  [[nodiscard]] int fd() const { return sources_[groups_[level_].next].fd(); }

 private:
  /// Sources that go in step.
  struct Group {
    std::size_t begin = 0;
    std::size_t end = 0;
    /// The source to read next, so that a step can go on after `waiting`.
    std::size_t next = 0;
    bool any = false;
  };

  Read step(Group& group);
  void restart(Group& group);

  bool wrap_;
  Spool spool_;
  std::deque<Source> sources_;
  std::vector<bool> wrapped_;
  std::vector<Group> groups_;
  std::size_t level_ = 0;
  bool ended_ = false;
};

}  // namespace drover::cli
