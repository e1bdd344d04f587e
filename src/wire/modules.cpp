#include "wire/modules.hpp"

#include <drover/detail/registry.hpp>
#include <drover/error.hpp>

#include <link.h>
#include <xxhash.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

namespace drover::detail {
namespace {

struct Segment {
  std::uint64_t module = 0;
  std::uintptr_t base = 0;
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  bool code = false;
};

std::span<const std::byte> contents(const dl_phdr_info& module, const ElfW(Phdr) & header) {
  return {reinterpret_cast<const std::byte*>(module.dlpi_addr + header.p_vaddr), header.p_filesz};
}

std::span<const std::byte> build_id(std::span<const std::byte> notes, std::size_t alignment) {
  const auto aligned = [=](std::size_t size) { return (size + alignment - 1) / alignment * alignment; };
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto note = Reader(notes).get<ElfW(Nhdr)>();
    const std::size_t start = aligned(sizeof(note) + note.n_namesz);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID) return notes.subspan(start, note.n_descsz);
    notes = notes.subspan(std::min(notes.size(), aligned(start + note.n_descsz)));
  }
  return {};
}

/// A hash of the module's build id or, if it was linked without one, of its code and constants.
std::uint64_t key_of(const dl_phdr_info& module) {
  const std::span headers(module.dlpi_phdr, module.dlpi_phnum);
  for (const auto& header : headers) {
    if (header.p_type != PT_NOTE) continue;
    const auto id = build_id(contents(module, header), std::max<std::size_t>(header.p_align, 4));
    if (!id.empty()) return XXH3_64bits(id.data(), id.size());
  }
  std::uint64_t hash = 0;
  for (const auto& header : headers) {
    if (header.p_type != PT_LOAD || (header.p_flags & (PF_R | PF_W)) != PF_R) continue;
    hash = XXH3_64bits_withSeed(contents(module, header).data(), header.p_filesz, hash);
  }
  return hash;
}

std::vector<Segment> loaded_segments() {
  std::vector<Segment> segments;
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* out) {
        const std::uint64_t key = key_of(*module);
        for (const auto& header : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (header.p_type != PT_LOAD) continue;
          const std::uintptr_t begin = module->dlpi_addr + header.p_vaddr;
          static_cast<std::vector<Segment>*>(out)->push_back(
              {key, module->dlpi_addr, begin, begin + header.p_memsz, (header.p_flags & PF_X) != 0});
        }
        return 0;
      },
      &segments);
  return segments;
}

/// The first loaded segment for which `wanted` holds. A miss looks again, for libraries loaded since.
template <class Predicate>
std::optional<Segment> find_segment(Predicate wanted) {
  thread_local std::vector<Segment> segments;
  auto found = std::ranges::find_if(segments, wanted);
  if (found == segments.end()) {
    segments = loaded_segments();
    found = std::ranges::find_if(segments, wanted);
  }
  return found == segments.end() ? std::nullopt : std::optional(*found);
}

std::optional<Segment> segment_at(std::uintptr_t address) {
  return find_segment([=](const Segment& s) { return s.begin <= address && address < s.end; });
}

}  // namespace

std::uint64_t main_module_key() {
  return find_segment([](const Segment& /*first*/) { return true; })->module;
}

std::uint64_t module_key_of(const void* address) {
  return segment_at(reinterpret_cast<std::uintptr_t>(address)).value_or(Segment{}).module;
}

void encode_address(Writer& out, CodeAddress address) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  const std::optional<Segment> segment = segment_at(number);
  if (!segment) {
    throw Error("a task's function pointer is null, or is not in the program or a library. Pass a function.");
  }
  out.put(segment->module);
  out.put<std::uint64_t>(number - segment->base);
}

CodeAddress decode_address(Reader& in) {
  const auto module = in.get<std::uint64_t>();
  const auto offset = in.get<std::uint64_t>();
  const std::optional<Segment> segment = find_segment([=](const Segment& s) {
    return s.module == module && s.code && offset >= s.begin - s.base && offset < s.end - s.base;
  });
  if (!segment) {
    throw Error(
        "the task's function is in a library that this process lacks, or has another build of. Install the "
        "same build on every host, or call the function from a lambda.");
  }
  return reinterpret_cast<CodeAddress>(segment->base + offset);
}

}  // namespace drover::detail
