#include "cli/jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <drover/error.hpp>
#include <limits>

#include "cli/text.hpp"

namespace drover::cli {
namespace {

/// How far a pipe is read ahead to count its jobs. It may be endless, so what was not asked for by name stays
/// in memory.
std::uint64_t lead_for(const Options& options) {
  if (options.halt.percent) return std::numeric_limits<std::uint64_t>::max();
  const bool asked =
      options.progress == ProgressStyle::parallel_bar || options.progress == ProgressStyle::parallel_eta;
  return asked ? 256 << 20 : options.watched() ? 4 << 20 : 0;
}

}  // namespace

Jobs::Jobs(const Options& options) : options_(options), inputs_(options.input, lead_for(options)) {}

unsigned Jobs::rows_per_job() const { return std::max(1U, options_.input.rows.value_or(1)); }

Read Jobs::next(Job& job) {
  const unsigned wanted = rows_per_job();
  for (; rows_ < wanted; ++rows_) {
    const Read read = inputs_.next(fields_);
    if (read == Read::end && rows_ > 0) break;
    if (read != Read::item) return read;
    if (!uneven_row_) uneven_row_ = inputs_.uneven_row(wanted > 1);
  }
  if (!patterns_) compile();
  if (uneven_row_ && needed_columns_ > 1) {
    throw Error(*uneven_row_ + ", so the columns after it would shift; correct the row");
  }
  // The last job of -N may be short.
  if (rows_ == wanted) check_columns();
  if (options_.input.rows == 0U) fields_.clear();
  rows_ = 0;
  job.number = ++made_;
  job.fields = std::exchange(fields_, {});
  try {
    job.command = patterns_->command.expand({job.fields, job.number, 1});
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", inputs_.where(), error.what()));
  }
  job.mark = mark(job);
  return Read::item;
}

void Jobs::compile() {
  Fields names = inputs_.names();
  const auto& made = patterns_.emplace(
      Patterns{names, Pattern::command(options_.command, names, options_.input.rows.has_value()),
               Pattern::path(options_.workdir, names), Pattern::path(options_.output.results, names)});
  needed_columns_ = std::max({made.command.columns(), made.workdir.columns(), made.results.columns()});
  marked_ = !options_.joblog.empty() &&
            (made.command.uses_number() || made.command.uses_slot() || !made.workdir.is_constant());
}

void Jobs::check_columns() const {
  if (fields_.size() >= needed_columns_) return;
  throw Error(
      fmt::format("{} has {}, but the command uses column {}; correct it, or give the separator with "
                  "--colsep",
                  inputs_.where(), counted(fields_.size(), "column"), needed_columns_));
}

std::optional<std::uint64_t> Jobs::mark(const Job& job) {
  if (!marked_) return std::nullopt;
  const Values unnumbered{job.fields, 0, 0};
  std::string identity = patterns_->command.expand(unnumbered) + '\0' + patterns_->workdir.expand(unnumbered);
  if (patterns_->command.uses_number() || patterns_->workdir.uses_number()) {
    // Such jobs differ even when their arguments do not, as with `simulate --seed {#}`.
    identity += '\0' + join(job.fields, {"\0", 1});
    identity += '\0' + std::to_string(repeats_[stable_hash(identity)]++);
  }
  return stable_hash(identity);
}

bool Jobs::uses_number() const {
  return patterns_->command.uses_number() || patterns_->workdir.uses_number() ||
         patterns_->results.uses_number();
}

std::string Jobs::command(const Job& job, unsigned slot) const {
  return patterns_->command.uses_slot() ? patterns_->command.expand({job.fields, job.number, slot})
                                        : job.command;
}

std::string Jobs::workdir(const Job& job, unsigned slot) const {
  return patterns_->workdir.expand({job.fields, job.number, slot});
}

std::optional<ResultFiles> Jobs::results(const Job& job, unsigned slot) const {
  const std::string& root = options_.output.results;
  if (root.empty()) return std::nullopt;
  if (!patterns_->results.is_constant()) {
    return ResultFiles(patterns_->results.expand({job.fields, job.number, slot}), job.number);
  }
  // With -N0 there are no arguments to tell the folders apart.
  const Fields& values = job.fields.empty() ? Fields{std::to_string(job.number)} : job.fields;
  const std::size_t columns = options_.input.rows > 1U ? options_.input.sources.size() : values.size();
  return ResultFiles(result_folder(root, patterns_->names, values, columns), job.number);
}

}  // namespace drover::cli
