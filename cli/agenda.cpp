#include "cli/agenda.hpp"

#include <unistd.h>

#include <algorithm>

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
  if (!match.known || resume_ == Resume::no || (match.failure != nullptr && resume_ == Resume::failed))
    return false;
  match.failure != nullptr ? summary_.add_failure(*match.failure) : summary_.add_successes(1);
  return true;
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
