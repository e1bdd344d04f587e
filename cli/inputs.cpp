#include "cli/inputs.hpp"

#include <algorithm>

#include "cli/text.hpp"

namespace drover::cli {

Inputs::Inputs(const InputOptions& options, bool rewindable)
    : wrap_(options.link), wrapped_(options.sources.size()) {
  for (const SourceOptions& source : options.sources) {
    const std::size_t index = sources_.size();
    if (groups_.empty() || !(source.linked || wrap_)) groups_.push_back({index, index, index});
    ++groups_.back().end;
    const bool repeats = rewindable || groups_.size() > 1 || (wrap_ && options.sources.size() > 1);
    sources_.emplace_back(source, options, repeats ? &spool_ : nullptr);
  }
}

Read Inputs::next(Fields& fields) {
  while (!ended_) {
    Group& group = groups_[level_];
    const Read read = step(group);
    if (read == Read::waiting) return read;
    if (read == Read::item && level_ + 1 == groups_.size()) {
      for (const Source& source : sources_)
        fields.insert(fields.end(), source.row().begin(), source.row().end());
      return read;
    }
    if (read == Read::item) {
      ++level_;
    } else if (level_ == 0 || !group.any) {
      ended_ = true;
    } else {
      restart(group);
      --level_;
    }
  }
  return Read::end;
}

Read Inputs::step(Group& group) {
  while (group.next < group.end) {
    Source& source = sources_[group.next];
    const Read read = source.advance();
    if (read == Read::item) {
      ++group.next;
      continue;
    }
    if (read == Read::waiting || !wrap_ || !source.any()) return read;
    wrapped_[group.next] = true;
    if (std::ranges::count(wrapped_, false) == 0) return Read::end;
    source.rewind();
  }
  group.next = group.begin;
  group.any = true;
  return Read::item;
}

void Inputs::restart(Group& group) {
  for (std::size_t index = group.begin; index < group.end; ++index) {
    sources_[index].rewind();
    wrapped_[index] = false;
  }
  group.next = group.begin;
  group.any = false;
}

void Inputs::rewind() {
  for (Group& group : groups_) restart(group);
  level_ = 0;
  ended_ = false;
}

Fields Inputs::names() const {
  Fields all;
  for (const Source& source : sources_) all.insert(all.end(), source.header().begin(), source.header().end());
  return all;
}

std::string Inputs::where() const {
  Fields places;
  for (const Source& source : sources_) places.push_back(source.where());
  return join(places, " with ");
}

}  // namespace drover::cli
