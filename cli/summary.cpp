#include "cli/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "cli/text.hpp"

namespace drover::cli {
namespace {

constexpr std::size_t failures_shown = 10;

std::string commonest(const std::map<std::string, std::uint64_t>& counts, std::string_view link) {
  constexpr std::size_t shown = 5;
  std::multimap<std::uint64_t, std::string, std::greater<>> ranked;
  for (const auto& [name, count] : counts) ranked.emplace(count, name);
  std::vector<std::string> parts;
  for (const auto& [count, name] : ranked) {
    parts.push_back(parts.size() == shown ? "..." : fmt::format("{} {} {}", count, link, name));
    if (parts.size() > shown) break;
  }
  return join(parts, ", ");
}

}  // namespace

std::string reason(const Record& record) {
  if (record.status == status_timed_out) return "timed out";
  if (record.signal != 0)
    return fmt::format("killed by signal {} ({})", record.signal, ::strsignal(record.signal));
  return fmt::format("exit status {}{}", record.status, record.status == 127 ? " (command not found)" : "");
}

void Summary::add_failure(const Record& record) {
  const std::string host = record.host == ":" ? "localhost" : abridged(record.host);
  ++failed_;
  ++by_reason_[reason(record)];
  ++by_host_[host];
  first_.emplace(record.number, fmt::format("job {} on {}, {}: {}", record.number, host, reason(record),
                                            abridged(record.command)));
  if (first_.size() > failures_shown) first_.erase(std::prev(first_.end()));
}

std::string Summary::describe_failures() const {
  std::string text;
  for (const auto& [number, line] : first_) text += "\n  " + line;
  if (failed_ > first_.size()) {
    text += fmt::format("\n  and {} more\n  why: {}\n  where: {}", failed_ - first_.size(),
                        commonest(by_reason_, "x"), commonest(by_host_, "on"));
  }
  return text;
}

int status_for_failures(std::uint64_t failed) {
  return static_cast<int>(std::min<std::uint64_t>(failed, 101));
}

}  // namespace drover::cli
