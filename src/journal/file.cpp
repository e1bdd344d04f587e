#include "journal/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace drover::detail::journal {
namespace {

template <class Call>
auto checked_call(Call call) {
  for (;;) {
    if (const auto result = call(); result >= 0) return result;
    if (errno != EINTR) throw std::system_error(errno, std::generic_category());
  }
}

}  // namespace

File::File(const std::filesystem::path& path, int flags)
    : descriptor_(checked_call([&] { return open(path.c_str(), flags | O_CLOEXEC, 0666); })) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::uint64_t File::size() const {
  struct stat status {};
  checked_call([&] { return fstat(descriptor_, &status); });
  return static_cast<std::uint64_t>(status.st_size);
}

Bytes File::map() const {
  const std::size_t length = size();
  if (length == 0) return {};
  void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  return {std::shared_ptr<void>(start, [length](void* mapped) { munmap(mapped, length); }),
          {static_cast<const std::byte*>(start), length}};
}

void File::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty())
    bytes = bytes.subspan(checked_call([&] { return ::write(descriptor_, bytes.data(), bytes.size()); }));
}

void File::rewind() const {
  checked_call([&] { return lseek(descriptor_, 0, SEEK_SET); });
}

void File::truncate(std::uint64_t size) const {
  checked_call([&] { return ftruncate(descriptor_, static_cast<off_t>(size)); });
}

void File::sync() const {
  checked_call([&] { return fdatasync(descriptor_); });
}

}  // namespace drover::detail::journal
