#include "journal/journal.hpp"

#include <drover/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>

#include "runtime/root.hpp"
#include "wire/registry.hpp"

namespace drover::detail::journal {

Journal::Journal(Node& node, std::filesystem::path path)
    : node_(node), path_(std::move(path)), build_{build_fingerprint()}, keys_(build_, *this) {
  try {
    open();
  } catch (const std::system_error& error) {
    throw Error(
        fmt::format("cannot open the journal {}: {}. Give it a path in a folder that exists, has room and "
                    "may be written.",
                    path_.string(), error.code().message()));
  }
}

void Journal::open() {
  const std::filesystem::file_status status = std::filesystem::status(path_);
  if (!path_.has_filename() || (exists(status) && !is_regular_file(status))) {
    throw Error(fmt::format("\"{}\" is not a journal, nor any ordinary file. Give the journal a file's path.",
                            path_.string()));
  }
  lease_.emplace(path_);
  File file(path_, O_RDWR | O_CREAT | O_APPEND);
  contents_ = file.map();
  const auto [end, last_build] = load();
  if (end < contents_.size()) {
    file.truncate(end);
    report(
        fmt::format("the journal {} ended in {} bytes that are no whole record, as a crash can leave. They "
                    "were dropped, and that work runs again.",
                    path_.string(), contents_.size() - end));
  }
  if (end == 0) {
    file.write(std::as_bytes(std::span(file_header)));
    // Or a power cut could leave zeros, which nothing shows to be a journal.
    file.sync();
  }
  appender_.emplace(std::move(file), [this] { node_.attend(); });
  if (last_build != build_) appender_->append(RecordKind::build, build_, {});
}

std::pair<std::uint64_t, Digest> Journal::load() {
  Digest writer;
  std::map<Digest, std::uint64_t> results_by_build;
  std::uint64_t* results = &results_by_build[writer];
  std::uint64_t all_results = 0;
  std::vector<Index::Stretch> stretches;
  const Survey survey = read_records(contents_.span(), path_.string(), [&](const StoredRecord& record) {
    if (stretches.empty() || stretches.back().end != record.offset) stretches.push_back({record.offset});
    stretches.back().end = record.end();
    switch (record.kind) {
      case RecordKind::build:
        writer = record.key;
        results = &results_by_build[writer];
        break;
      case RecordKind::claim:
        if (const auto held = Reader(record.body).get<Claim>(); held.build == build_)
          names_[record.key].function = held.function;
        break;
      case RecordKind::contest:
        names_[record.key].contested = true;
        break;
      case RecordKind::build_result:
        ++*results;
        [[fallthrough]];
      case RecordKind::named_result:
        ++all_results;
    }
  });
  index_ = Index(contents_.span(), stretches, all_results);
  if (survey.damaged > 0) {
    report(fmt::format("the journal {} has {} damaged bytes. The records around them are used.",
                       path_.string(), survey.damaged));
  }
  if (writer != build_ && writer != Digest() && *results > 0) {
    report(
        fmt::format("the program was rebuilt since it wrote the journal {}, so {} finished task{} will run "
                    "again. To keep a task's results across builds, give it a name and a version.",
                    path_.string(), *results, *results == 1 ? "" : "s"));
  }
  return {survey.end, writer};
}

/// The first function of a build to use a name keeps it. No later build gets a name that two have used,
/// because nothing tells which of its functions is which.
bool Journal::claim(const Digest& name, const Digest& function, std::string_view label) {
  Name& known = names_[name];
  if (!known.function && !known.contested) {
    known.function = function;
    const Claim held{build_, function};
    appender_->append(RecordKind::claim, name, Bytes::copy_of(std::as_bytes(std::span(&held, 1))));
  }
  if (known.function == function) return true;
  if (!std::exchange(known.contested, true)) appender_->append(RecordKind::contest, name, {});
  if (!label.empty() && !std::exchange(known.reported, true)) {
    report(fmt::format(
        "in the journal {}, two different functions have the name \"{}\" and the same version, so their "
        "results will not outlast a rebuild. Give each its own name.",
        path_.string(), label));
  }
  return false;
}

Memo::Key Journal::identify_item(const Key& call, std::span<const std::byte> item,
                                 std::span<const std::shared_ptr<Value>> handles) {
  const Key key = keys_.of_item(call, item, handles);
  index_.expect(key.digest);
  return key;
}

Memo::Entry Journal::recall(const Key& item) {
  Entry entry{item};
  if (item.reach == Reach::none) return entry;
  std::optional<Index::Found> found = index_.find(item.digest, true);
  if (!found || found->was_marked) {
    const std::uint64_t earlier_calls = calls_.count(item.digest) + (found ? 1 : 0);
    entry.key.digest.low += earlier_calls;
    if (earlier_calls > 0) found = index_.find(entry.key.digest, false);
  }
  if (found) entry.result = found->result;
  return entry;
}

void Journal::remember(const Key& key, Bytes result) {
  appender_->append(key.reach == Reach::any_build ? RecordKind::named_result : RecordKind::build_result,
                    key.digest, std::move(result));
}

void Journal::settle() {
  if (!appender_->has_failed()) return;
  // Again and again, so that a session's later runs stop too.
  node_.root()->halt("an error of the journal", 1);
  if (std::exchange(failure_reported_, true)) return;
  report(
      fmt::format("cannot write to the journal {}: {}. What it holds is still good. Make room or mend the "
                  "cause, and run again to go on from there.",
                  path_.string(), appender_->error()));
}

void Journal::end_run() {
  appender_->flush();
  const Lock lock = node_.lock();
  settle();
}

}  // namespace drover::detail::journal
