#include "wire/registry.hpp"

#include <drover/error.hpp>

#include <cxxabi.h>
#include <fmt/core.h>
#include <xxhash.h>

#include <cstdlib>
#include <cstring>
#include <exception>
#include <mutex>
#include <vector>

#include "wire/modules.hpp"

namespace drover::detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<EntryPoint> entries;
  std::vector<const std::type_info*> types;
};

Registry& registry() {
  // Never destroyed: a global pool's workers may still use it while statics are being destroyed.
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

FunctionId register_entry(const EntryPoint& entry, const std::type_info& type) {
  const std::scoped_lock lock(registry().mutex);
  registry().entries.push_back(entry);
  registry().types.push_back(&type);
  return static_cast<FunctionId>(registry().entries.size() - 1);
}

EntryPoint entry_of(FunctionId id) {
  const std::scoped_lock lock(registry().mutex);
  if (id >= registry().entries.size()) {
    throw Error(fmt::format(
        "this process has no function number {}. Load libraries that hold tasks on every rank, before run.",
        id));
  }
  return registry().entries[id];
}

FunctionId entry_count() {
  const std::scoped_lock lock(registry().mutex);
  return static_cast<FunctionId>(registry().entries.size());
}

std::uint64_t build_fingerprint() {
  const std::scoped_lock lock(registry().mutex);
  std::uint64_t hash = main_module_key();
  for (const std::type_info* type : registry().types) {
    hash = XXH3_64bits_withSeed(type->name(), std::strlen(type->name()), hash ^ module_key_of(type));
  }
  return hash;
}

std::string demangle(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                         &std::free);
  return text ? text.get() : name;
}

std::string describe_current_exception() {
  const std::type_info* type = abi::__cxa_current_exception_type();
  std::string name = type != nullptr ? demangle(type->name()) : "a foreign exception";
  try {
    throw;
  } catch (const std::exception& error) {
    return fmt::format("{}: {}", name, error.what());
  } catch (const std::string& text) {
    return "std::string: " + text;
  } catch (const char* text) {
    return fmt::format("{}: {}", name, text != nullptr ? text : "null");
  } catch (int number) {
    return fmt::format("{}: {}", name, number);
  } catch (...) {
    return name;
  }
}

}  // namespace drover::detail
