#include "cli/agenda.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cli/text.hpp"

namespace drover::cli {

Agenda::Agenda(const Options& options) : resume_(options.resume), jobs_(options) {
  if (options.joblog.empty()) return;
  const std::string path = joblog_path(options.joblog);
  std::function<void(Record&&)> take;
  if (resume_ != Resume::no || path != options.joblog)
    take = [&](Record&& record) { history_.add(std::move(record)); };
  if (!options.dry_run) {
    joblog_.emplace(path, take);
  } else if (take && ::access(path.c_str(), F_OK) == 0) {
    read_joblog(path, take);
  }
  history_.seal();
  if (resume_ != Resume::no) skippable_ = resume_ == Resume::failed ? history_.successes() : history_.size();
}

Read Agenda::next(Item& item) {
  for (int step = 0; step < 10'000; ++step) {
    const Read read = jobs_.next(item.job);
    starved_ = read == Read::waiting;
    ended_ = read == Read::end;
    if (read != Read::item) return read;
    if (!is_done(item)) {
      ++given_;
      return read;
    }
    ++skipped_;
  }
  return Read::waiting;
}

bool Agenda::is_done(Item& item) {
  item.logged_as = item.job.number;
  if (history_.size() == 0) return false;
  const History::Match match = history_.claim(job_key(item.job.command, item.job.mark), item.job.number);
  item.logged_as = match.number;
  if (!match.known || resume_ == Resume::no || (match.failure != nullptr && resume_ == Resume::failed)) {
    const bool has_moved = !match.known || match.number != item.job.number;
    if (has_moved && resume_ != Resume::no && jobs_.uses_number()) warn_of_reused_number(item.job);
    return false;
  }
  match.failure != nullptr ? summary_.add_failure(*match.failure) : summary_.add_successes(1);
  return true;
}

void Agenda::warn_of_reused_number(const Job& job) {
  if (!logged_numbers_) logged_numbers_ = history_.numbers();
  if (!std::ranges::binary_search(*logged_numbers_, job.number)) return;
  logged_numbers_->clear();
  tell(
      fmt::format("warning: {{#}} is {} for `{}`, as it was for another job in the joblog, whose files it "
                  "may replace; add new lines at the end of the list",
                  job.number, abridged(job.command)));
}

std::optional<std::uint64_t> Agenda::expected(std::optional<std::uint64_t> total) const {
  if (ended_) return given_;
  if (!total) return std::nullopt;
  // Every record is taken to be of a job in the input, until that cannot be so.
  if (*total >= given_ + skippable_) return *total - skippable_;
  return std::max(*total, given_ + skipped_) - skipped_;
}

void Agenda::record(const Record& record) {
  if (joblog_) joblog_->write(record);
  record.ok() ? summary_.add_successes(1) : summary_.add_failure(record);
}

}  // namespace drover::cli
