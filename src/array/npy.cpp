#include "array/npy.hpp"

#include <drover/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

namespace drover::detail {
namespace {

namespace fs = std::filesystem;

/// Calls `visit(first, bytes, transfers)` for runs of chunks that share one buffer of a few megabytes.
template <class Visit>
void for_each_block(const ArrayShape& shape, Verb verb, Visit visit) {
  constexpr std::size_t block_bytes = std::size_t{16} << 20U;
  const std::size_t bytes = shape.chunk_bytes();
  const std::uint64_t most = std::min(shape.chunks, block_bytes / (bytes + sizeof(Transfer)) + 1);
  if (most == 0) return;
  const Memory buffer = Memory::allocate(most * bytes + 1, false);
  std::vector<Transfer> transfers;
  for (std::uint64_t first = 0; first < shape.chunks; first += most) {
    transfers.clear();
    for (std::uint64_t i = 0; i < std::min(most, shape.chunks - first); ++i) {
      std::byte* chunk = buffer.bytes.get() + i * bytes;
      transfers.push_back({verb, first + i, chunk, chunk});
    }
    visit(first, std::span(buffer.bytes.get(), transfers.size() * bytes),
          std::span<const Transfer>(transfers));
  }
}

void check_system(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

void write_fully(const OpenFile& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.number(), bytes.data(), bytes.size());
    check_system(written >= 0 || errno == EINTR);
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
}

void write_npy(ArrayCore& array, const OpenFile& file) {
  const std::string preamble = npy_preamble(array.shape());
  write_fully(file, std::as_bytes(std::span(preamble)));
  for_each_block(array.shape(), Verb::get, [&](std::uint64_t /*first*/, auto block, auto transfers) {
    array.perform(transfers);
    write_fully(file, block);
  });
  check_system(fsync(file.number()) == 0);
}

}  // namespace

void save_array(ArrayCore& array, const fs::path& path) {
  const auto refusal = [&](std::string_view reason) {
    return Error(fmt::format("cannot save {} as \"{}\": {}.", array.name(), path.string(), reason));
  };
  try {
    // Through links, so that they stay links.
    const fs::path target = fs::weakly_canonical(fs::absolute(path));
    const fs::file_status old = fs::status(target);
    if (fs::exists(old) && !fs::is_regular_file(old)) throw refusal("that is not a regular file");
    const fs::path draft = target.parent_path() / fmt::format(".drover-{:016x}.part", random_token());
    const OpenFile file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    check_system(file.number() >= 0);
    try {
      if (fs::exists(old)) fchmod(file.number(), static_cast<mode_t>(old.permissions()));
      write_npy(array, file);
      fs::rename(draft, target);
    } catch (...) {
      unlink(draft.c_str());
      throw;
    }
  } catch (const std::system_error& error) {
    throw refusal(error.code().message());
  }
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
NpyFile::NpyFile(fs::path path, ElementType element)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  struct stat status {};
  if (file_.number() < 0 || fstat(file_.number(), &status) != 0)
    refuse(std::generic_category().message(errno) + ".");
  if (!S_ISREG(status.st_mode)) refuse("that is not a regular file.");
  read_header(status.st_size);
  check_contents(status.st_size, element);
}

void NpyFile::refuse(std::string_view reason) const {
  throw Error(fmt::format("cannot load \"{}\": {}", path_.string(), reason));
}

void NpyFile::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pread(file_.number(), bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) refuse("it is truncated. Save or copy it again.");
    if (count < 0 && errno != EINTR) refuse(std::generic_category().message(errno) + ".");
    done += std::max<ssize_t>(count, 0);
  }
}

void NpyFile::read_header(std::uint64_t file_size) {
  const auto next = [this](std::size_t size) {
    std::string text(size, '\0');
    read(std::exchange(start_, start_ + size), std::as_writable_bytes(std::span(text)));
    return text;
  };
  const std::string magic = next(std::min<std::uint64_t>(npy_magic.size(), file_size));
  if (magic.starts_with("PK")) refuse("it is a zip archive, such as a .npz. Save one array with numpy.save.");
  if (!npy_magic.starts_with(magic)) refuse("it is not a .npy file. Write it with numpy.save.");
  const int version = static_cast<unsigned char>(next(2).front());
  if (version < 1 || version > 3) {
    refuse(fmt::format("it is in version {} of the .npy format, and only 1 to 3 can be read.", version));
  }

  constexpr std::size_t longest_header = std::size_t{1} << 20U;
  std::size_t length = 0;
  for (unsigned shift = 0; const char byte : next(version == 1 ? 2 : 4)) {
    length |= std::size_t{static_cast<unsigned char>(byte)} << std::exchange(shift, shift + 8);
  }
  if (length > longest_header) refuse("its header is over 1 MiB. Save it again with numpy.save.");
  const std::string text = next(length);
  try {
    header_ = parse_npy_header(text);
  } catch (const Error& error) {
    refuse(error.what());
  }
}

void NpyFile::check_contents(std::uint64_t file_size, ElementType element) {
  if (header_.element != element) {
    refuse(
        fmt::format("it holds {0}, but the array is of {1}. Load it as {0}, or save it with astype(\"{1}\").",
                    numpy_name(header_.element), numpy_name(element)));
  }
  if (header_.shape.empty()) header_.shape.push_back(1);
  shape_ = {header_.shape.front(), 1, element};
  bool overflows = false;
  for (const std::uint64_t length : std::span(header_.shape).subspan(1)) {
    overflows = __builtin_mul_overflow(shape_.chunk_size, length, &shape_.chunk_size) || overflows;
  }
  std::uint64_t bytes = 0;
  if (overflows || __builtin_mul_overflow(shape_.chunks, shape_.chunk_size, &bytes) ||
      __builtin_mul_overflow(bytes, element.size, &bytes)) {
    refuse("its shape is too large: the size in bytes overflows.");
  }
  if (file_size - start_ < bytes) {
    refuse(fmt::format("it is truncated, with {} of its {} bytes of data. Save or copy it again.",
                       file_size - start_, bytes));
  }
  // An axis of length 1 changes no element's place.
  header_.shape.erase(std::remove(header_.shape.begin() + 1, header_.shape.end(), 1), header_.shape.end());
}

/// In Fortran order the file is a run of columns, each with one element of every chunk.
void NpyFile::read_fortran(std::uint64_t first, std::uint64_t count, std::byte* block) const {
  constexpr std::size_t largest_read = std::size_t{1} << 20U;
  constexpr std::size_t largest_gap = 4096;
  const std::size_t size = shape_.element.size;
  const std::size_t stride = shape_.chunks * size;
  const std::uint64_t at_once = stride - count * size <= largest_gap ? largest_read / stride + 1 : 1;
  std::vector<std::byte> columns;
  for (std::uint64_t column = 0; column < shape_.chunk_size; ++column) {
    if (column % at_once == 0) {
      columns.resize((std::min(at_once, shape_.chunk_size - column) - 1) * stride + count * size);
      read(start_ + column * stride + first * size, columns);
    }
    std::uint64_t place = 0;
    for (std::uint64_t rest = column; const std::uint64_t length : std::span(header_.shape).subspan(1)) {
      place = place * length + std::exchange(rest, rest / length) % length;
    }
    for (std::uint64_t i = 0; i < count; ++i) {
      std::memcpy(block + i * shape_.chunk_bytes() + place * size,
                  &columns[column % at_once * stride + i * size], size);
    }
  }
}

void NpyFile::read_block(std::uint64_t first, std::uint64_t count, std::span<std::byte> block) const {
  if (header_.fortran_order) {
    read_fortran(first, count, block.data());
  } else {
    read(start_ + first * shape_.chunk_bytes(), block);
  }
  const auto [kind, size] = shape_.element;
  const std::size_t number_size = kind == 'c' ? size / 2 : size;
  for (std::size_t at = 0; header_.swapped && at < block.size(); at += number_size) {
    std::ranges::reverse(block.subspan(at, number_size));
  }
  if (kind != 'b') return;
  for (std::byte& byte : block) byte = std::min(byte, std::byte{1});
}

void NpyFile::copy_to(ArrayCore& array) const {
  for_each_block(shape_, Verb::put, [&](std::uint64_t first, auto block, auto transfers) {
    read_block(first, transfers.size(), block);
    array.perform(transfers);
  });
}

}  // namespace drover::detail
