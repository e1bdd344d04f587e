#include "cli/results.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "cli/system.hpp"

namespace drover::cli {
namespace {

/// One folder's name, which no other text has, and which cannot lead out of the tree.
std::string folder_name(std::string_view text) {
  std::string name = text == "." || text == ".." ? "\\" : "";
  for (const char& c : text) name += c == '/' ? "\\_" : c == '\\' ? "\\\\" : std::string_view(&c, 1);
  if (name.size() > NAME_MAX) name = fmt::format("{}-{:016x}", name.substr(0, 200), stable_hash(name));
  return name;
}

}  // namespace

ResultFiles::ResultFiles(const std::string& name, std::uint64_t number)
    : paths_(name.ends_with('/') ? std::array{name + "stdout", name + "stderr", name + "seq"}
                                 : std::array{name, name + ".err", name + ".seq"}),
      number_(number) {}

void ResultFiles::create() const {
  make_folders(paths_[0].substr(0, paths_[0].rfind('/') + 1));
  for (const std::string& path : paths_) open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
  append(2, std::to_string(number_));
}

void ResultFiles::append(std::size_t stream, std::string_view bytes) const {
  write_all(open_file(paths_[stream], O_WRONLY | O_APPEND).get(), bytes, paths_[stream]);
}

std::string result_folder(const std::string& root, const Fields& names, const Fields& values,
                          std::size_t columns) {
  std::vector<std::pair<std::string, std::string>> levels;
  for (std::size_t index = 0; index < values.size(); ++index) {
    levels.emplace_back(names.empty() ? std::to_string(index % columns + 1) : names[index % names.size()],
                        values[index]);
  }
  if (names.size() == values.size()) std::ranges::sort(levels);
  std::string folder = root + '/';
  for (const auto& [name, value] : levels) folder += folder_name(name) + '/' + folder_name(value) + '/';
  return folder;
}

}  // namespace drover::cli
