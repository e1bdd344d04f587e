#include "cli/status.hpp"

#include <fmt/core.h>

#include <drover/error.hpp>
#include <nlohmann/json.hpp>

#include "cli/history.hpp"
#include "cli/quoting.hpp"
#include "cli/summary.hpp"
#include "cli/text.hpp"

namespace drover::cli {
namespace {

std::string status_json(const std::string& path, bool live, const Summary& summary, const History& history) {
  using Json = nlohmann::ordered_json;
  Json failures = Json::array();
  for (const Record* record : history.failures()) {
    failures.push_back({{"seq", record->number},
                        {"host", record->host},
                        {"start", record->start},
                        {"runtime", record->runtime},
                        {"status", record->status},
                        {"signal", record->signal},
                        {"reason", reason(*record)},
                        {"command", record->command}});
  }
  const Json all{{"version", 1},
                 {"joblog", path},
                 {"live", live},
                 {"finished", summary.finished()},
                 {"succeeded", summary.succeeded()},
                 {"failed", summary.failed()},
                 {"failures", std::move(failures)}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace);
}

std::string status_text(const std::string& path, bool live, const Summary& summary) {
  std::string text = fmt::format("{}: {} finished, {} succeeded, {} failed{}{}", path,
                                 counted(summary.finished(), "job"), summary.succeeded(), summary.failed(),
                                 live ? "; still running" : "", summary.describe_failures());
  if (summary.failed() > 0) {
    text += fmt::format("\nTo run the failed jobs again, repeat the command with --joblog {} --resume-failed",
                        shell_word(path));
  }
  return text;
}

}  // namespace

void show_status(std::span<const std::string> words) {
  bool json = false;
  std::vector<std::string> paths;
  for (const std::string& word : words) {
    if (word == "--json") {
      json = true;
    } else if (word.starts_with('-')) {
      throw Error(fmt::format("the option {} is not supported; usage: drover status [--json] JOBLOG", word));
    } else {
      paths.push_back(word);
    }
  }
  if (paths.size() != 1) throw Error("name one joblog; usage: drover status [--json] JOBLOG");

  // Asked first, so that a run that is called finished has all its records read.
  const bool live = joblog_is_live(paths[0]);
  History history;
  read_joblog(paths[0], [&](Record&& record) { history.add(std::move(record)); });
  history.seal();
  Summary summary;
  for (const Record* record : history.failures()) summary.add_failure(*record);
  summary.add_successes(history.successes());
  print((json ? status_json(paths[0], live, summary, history) : status_text(paths[0], live, summary)) + '\n');
}

}  // namespace drover::cli
