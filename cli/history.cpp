#include "cli/history.hpp"

#include <algorithm>
#include <tuple>

namespace drover::cli {

void History::add(Record&& record) {
  const auto line = static_cast<std::uint32_t>(entries_.size());
  entries_.push_back({job_key(record.command, record.mark), record.number, line});
  if (!record.ok()) failures_.emplace(line, std::move(record));
}

void History::seal() {
  std::sort(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.key, a.number, b.line) < std::tie(b.key, b.number, a.line);
  });
  const auto same_job = [](const Entry& a, const Entry& b) { return a.key == b.key && a.number == b.number; };
  entries_.erase(std::unique(entries_.begin(), entries_.end(), same_job), entries_.end());
}

History::Match History::claim(std::uint64_t key, std::uint64_t number) {
  const auto [first, last] = std::ranges::equal_range(entries_, key, {}, &Entry::key);
  if (first == last) return {false, nullptr, number};

  auto found = std::ranges::lower_bound(first, last, number, {}, &Entry::number);
  const bool number_is_logged = found != last && found->number == number;
  if (!number_is_logged || found->claimed != 0) {
    found = std::find_if(first + first->passed, last, [](const Entry& entry) { return entry.claimed == 0; });
    first->passed = static_cast<std::uint32_t>(found - first);
  }
  if (found == last) {
    if (!number_is_logged) return {false, nullptr, number};
    // An identical job took this one's record, and so left its own number free.
    auto& spare = spare_numbers_.at(key);
    number = spare.back();
    spare.pop_back();
    return {false, nullptr, number};
  }
  if (!number_is_logged && (last - 1)->number > number) spare_numbers_[key].push_back(number);
  found->claimed = 1;
  const auto failure = failures_.find(found->line);
  return {true, failure == failures_.end() ? nullptr : &failure->second, found->number};
}

std::vector<std::uint64_t> History::numbers() const {
  std::vector<std::uint64_t> all(entries_.size());
  std::ranges::transform(entries_, all.begin(), &Entry::number);
  std::ranges::sort(all);
  return all;
}

std::vector<const Record*> History::failures() const {
  std::vector<const Record*> all;
  for (const Entry& entry : entries_) {
    if (const auto found = failures_.find(entry.line); found != failures_.end())
      all.push_back(&found->second);
  }
  std::ranges::sort(all, {}, &Record::number);
  return all;
}

}  // namespace drover::cli
