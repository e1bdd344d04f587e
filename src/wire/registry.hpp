#pragma once

#include <drover/detail/registry.hpp>

#include <cstdint>
#include <string>

namespace drover::detail {

/// The entry with this number. Throws if there is none.
EntryPoint entry_of(FunctionId id);

/// How many entries this process has.
FunctionId entry_count();

/// Differs between processes whose numbers, or the code behind them, differ.
std::uint64_t build_fingerprint();

/// A type's name as it is written in the source.
std::string demangle(const char* name);

/// The type and text of the exception being handled, such as "std::runtime_error: no convergence".
std::string describe_current_exception();

}  // namespace drover::detail
