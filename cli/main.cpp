#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <drover/run.hpp>
#include <drover/topology.hpp>

#include "cli/cores.hpp"
#include "cli/help.hpp"
#include "cli/report/command.hpp"
#include "cli/run.hpp"
#include "cli/status.hpp"

namespace drover::cli {
namespace {

using Words = std::span<const std::string>;

/// Undoes what a parent may have left us that would break the handling of jobs.
void prepare_process() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  // A closed standard stream would become the first file that we open.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

std::string version_text() {
  const std::string mpi = mpi_library();
  return fmt::format("drover {}, built {}\n", DROVER_VERSION, mpi.empty() ? "without MPI" : "for " + mpi);
}

int run_command(Words words) {
  Options options;
  try {
    options = parse_options(words, static_cast<unsigned>(allowed_cores().size()));
  } catch (const Error&) {
    // A launcher would end the root before it had spoken, if another rank failed first.
    if (is_root()) throw;
    return 0;
  }
  if (!options.help && !options.version) return run_jobs(options, words);
  if (is_root()) print(options.help ? run_help_text() : version_text());
  return 0;
}

int dispatch(Words words) {
  const std::string command = words.empty() ? "" : words[0];
  if (command == "run") return run_command(words.subspan(1));
  if (!is_root()) return 0;
  const auto asks_for_help = [](const std::string& word) { return word == "--help" || word == "-h"; };
  if (command == "help" || std::ranges::any_of(words, asks_for_help)) {
    print(help_text());
  } else if (command == "--version" || command == "-V") {
    print(version_text());
  } else if (command == "status") {
    show_status(words.subspan(1));
  } else if (command == "report") {
    make_report(words.subspan(1));
  } else if (command == "topology") {
    if (words.size() != 2) throw Error("name one file; usage: drover topology FILE");
    print(Topology::load(words[1]).table());
  } else {
    throw Error(fmt::format(
        "{}; the commands are run, status, report and topology, and `drover --help` has examples",
        words.empty() ? "no command was given" : fmt::format("there is no command '{}'", command)));
  }
  return 0;
}

}  // namespace
}  // namespace drover::cli

int main(int argc, char** argv) {
  drover::cli::prepare_process();
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  return drover::cli::status_of([&] { return drover::cli::dispatch(words); });
}
