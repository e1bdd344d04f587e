#include "cli/joblog.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <drover/error.hpp>
#include <fstream>

#include "cli/text.hpp"

namespace drover::cli {
namespace {

constexpr std::string_view joblog_header =
    "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n";
constexpr std::string_view mark_prefix = " #job=";
constexpr std::size_t mark_digits = 16;

template <class T>
bool parse_into(std::string_view text, T& value) {
  const auto number = to_number<T>(trimmed(text));
  if (number) value = *number;
  return number && std::isfinite(static_cast<double>(value));
}

std::optional<Record> parse_record(std::string_view line) {
  std::array<std::string_view, 8> columns;
  for (std::string_view& column : columns) {
    const std::size_t tab = line.find('\t');
    if (tab == std::string_view::npos) return std::nullopt;
    column = line.substr(0, tab);
    line.remove_prefix(tab + 1);
  }
  Record record;
  if (!parse_into(columns[0], record.number) || !parse_into(columns[2], record.start) ||
      !parse_into(columns[3], record.runtime) || !parse_into(columns[5], record.received) ||
      !parse_into(columns[6], record.status) || !parse_into(columns[7], record.signal)) {
    return std::nullopt;
  }
  const std::size_t mark = line.rfind(mark_prefix);
  if (mark != std::string_view::npos && line.size() - mark == mark_prefix.size() + mark_digits) {
    record.mark = to_number<std::uint64_t>(line.substr(mark + mark_prefix.size()), 16);
    if (record.mark) line = line.substr(0, mark);
  }
  record.host = columns[1];
  record.command = line;
  std::ranges::replace(record.command, '\0', '\n');
  return record;
}

struct flock whole_file() {
  struct flock range {};
  range.l_type = F_WRLCK;
  return range;
}

}  // namespace

std::uint64_t job_key(const std::string& command, std::optional<std::uint64_t> mark) {
  return mark ? *mark : stable_hash(command);
}

std::uint64_t read_joblog(const std::string& path, const std::function<void(Record&&)>& take) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw_errno("open", path);
  return read_joblog(file, path, take);
}

std::uint64_t read_joblog(std::istream& file, const std::string& path,
                          const std::function<void(Record&&)>& take) {
  std::uint64_t whole = 0;
  std::uint64_t number = 0;
  for (std::string text; std::getline(file, text);) {
    std::string_view line = text;
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (++number == 1) {
      if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
      // After a crash, a file may end in zeros.
      const bool torn =
          file.eof() && joblog_header.starts_with(line.substr(0, line.find_last_not_of('\0') + 1));
      if (!torn && std::string(line) + '\n' != joblog_header) {
        throw Error(fmt::format("{} is not a joblog: its first line is not the header Seq, Host, ...", path));
      }
    }
    if (file.eof()) break;
    whole += text.size() + 1;
    if (trimmed(line).empty() || line.starts_with("Seq\t")) continue;
    auto record = parse_record(line);
    if (!record)
      throw Error(fmt::format("line {} of the joblog {} is damaged; delete that line", number, path));
    take(std::move(*record));
  }
  if (file.bad()) throw_errno("read", path);
  return whole;
}

bool joblog_is_live(const std::string& path) {
  struct flock range = whole_file();
  const Fd file = open_file(path, O_RDONLY | O_NONBLOCK);
  return ::fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

std::string joblog_path(const std::string& option) { return option.substr(option.starts_with('+') ? 1 : 0); }

Joblog::Joblog(const std::string& path, const std::function<void(Record&&)>& take)
    : path_(path),
      file_(path == "-" ? Fd(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0))
                        : open_file(path, O_WRONLY | O_CREAT | O_APPEND)) {
  std::uint64_t kept = 0;
  if (path != "-" && !path.starts_with("/dev/std") && is_regular(file_.get())) {
    lock();
    if (take) kept = read_joblog(path, take);
    if (::ftruncate(file_.get(), static_cast<off_t>(kept)) != 0) throw_errno("write to", path);
  }
  if (kept == 0) write_all(file_.get(), joblog_header, path_);
}

// The system drops this lock when its holder dies, on NFS too, so a dead run is never in the way.
void Joblog::lock() const {
  struct flock range = whole_file();
  if (::fcntl(file_.get(), F_OFD_SETLK, &range) == 0) return;
  if (errno == EAGAIN || errno == EACCES) {
    throw Error(
        fmt::format("the joblog {} is in use by another run; wait for it to end, or name another", path_));
  }
  tell(fmt::format("warning: the file system of {} has no locks, so a second run on it will not be noticed",
                   path_));
}

void Joblog::write(const Record& record) const {
  std::string command = record.command;
  std::ranges::replace(command, '\n', '\0');
  if (record.mark) command += fmt::format("{}{:0{}x}", mark_prefix, *record.mark, mark_digits);
  write_all(file_.get(),
            fmt::format("{}\t{}\t{:.3f}\t{:10.3f}\t0\t{}\t{}\t{}\t{}\n", record.number, record.host,
                        record.start, record.runtime, record.received, record.status, record.signal, command),
            path_);
}

}  // namespace drover::cli
