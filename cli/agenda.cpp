#include "cli/agenda.hpp"

#include <unistd.h>

namespace drover::cli {

Agenda::Agenda(const Options& options) : resume_(options.resume), jobs_(options, options.halt.percent) {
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
}

Read Agenda::next(Item& item) {
  for (int step = 0; step < 10'000; ++step) {
    const Read read = jobs_.next(item.job);
    starved_ = read == Read::waiting;
    if (read != Read::item) return read;
    item.logged_as = item.job.number;
    if (history_.size() == 0) return read;

    const History::Match match = history_.claim(job_key(item.job.command, item.job.mark), item.job.number);
    item.logged_as = match.number;
    if (!match.known || resume_ == Resume::no || (match.failure != nullptr && resume_ == Resume::failed))
      return read;
    match.failure != nullptr ? summary_.add_failure(*match.failure) : summary_.add_successes(1);
  }
  return Read::waiting;
}

void Agenda::record(const Record& record) {
  if (joblog_) joblog_->write(record);
  record.ok() ? summary_.add_successes(1) : summary_.add_failure(record);
}

}  // namespace drover::cli
