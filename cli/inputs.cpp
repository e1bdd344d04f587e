#include "cli/inputs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/text.hpp"

namespace drover::cli {

Inputs::Inputs(const InputOptions& options, std::uint64_t lead) : options_(options) {
  bool repeats = options.link && options.sources.size() > 1;
  for (const SourceOptions& source : options.sources) {
    repeats = repeats || (!feeds_.empty() && !source.linked);
    feeds_.push_back(source.file ? std::make_shared<Feed>(*source.file, repeats, lead) : nullptr);
  }
  open(Pass::jobs);
}

Inputs::Inputs(const Inputs& other, Pass pass) : options_(other.options_), feeds_(other.feeds_) {
  open(pass);
}

void Inputs::open(Pass pass) {
  wrapped_.resize(feeds_.size());
  for (std::size_t index = 0; index < feeds_.size(); ++index) {
    const SourceOptions& source = options_.sources[index];
    if (groups_.empty() || !(source.linked || options_.link)) groups_.push_back({index, index, index});
    ++groups_.back().end;
    std::optional<Lines> lines;
    if (feeds_[index]) lines.emplace(feeds_[index], pass, options_.null);
    sources_.emplace_back(source, options_, std::move(lines));
  }
}

Read Inputs::next(Fields& fields) {
  while (!ended_) {
    Group& group = groups_[level_];
    const Read read = step(level_);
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

Read Inputs::step(std::size_t level) {
  level_ = level;
  Group& group = groups_[level];
  while (group.next < group.end) {
    Source& source = sources_[group.next];
    const Read read = source.advance();
    if (read == Read::item) {
      ++group.next;
      continue;
    }
    if (read == Read::waiting || !options_.link || !source.any()) return read;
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

Fields Inputs::names() const {
  Fields all;
  for (const Source& source : sources_) all.insert(all.end(), source.header().begin(), source.header().end());
  return all;
}

std::optional<std::string> Inputs::uneven_row(bool more_follows) const {
  for (const Source& source : sources_) {
    if (source.row().size() == source.width() || (&source == &sources_.back() && !more_follows)) continue;
    return fmt::format("{} has {}, but the first row has {}", source.where(),
                       counted(source.row().size(), "column"), source.width());
  }
  return std::nullopt;
}

std::string Inputs::where() const {
  Fields places;
  for (const Source& source : sources_) places.push_back(source.where());
  return join(places, " with ");
}

}  // namespace drover::cli
