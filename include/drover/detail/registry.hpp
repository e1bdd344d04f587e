#pragma once

#include <drover/detail/bytes.hpp>

#include <cstdint>
#include <memory>
#include <typeinfo>

namespace drover::detail {

class Slice;

/// A function's number, which is the same in every process of one build.
using FunctionId = std::uint32_t;

/// What is known of a function in any build, whatever it is called there.
struct Prototype {
  const std::type_info* types = nullptr;
  bool is_plain = false;  ///< Its calls start with its address.
};

template <std::size_t ResultSize, class... Types>
struct TypesOf {};

template <class F, class Result, class... Args>
inline constexpr Prototype prototype_of{
    &typeid(TypesOf<sizeof(std::conditional_t<std::is_void_v<Result>, char, Result>), Result, Args...>),
    std::is_pointer_v<F>};

/// The compiled ways into user code, of which exactly one is set.
struct EntryPoint {
  void (*task)(Reader& arguments, Writer& result) = nullptr;
  void (*items)(Slice& slice) = nullptr;
  std::shared_ptr<void> (*local)(Reader& arguments) = nullptr;
  Prototype prototype{};
};

FunctionId register_entry(const EntryPoint& entry, const std::type_info& type);

/// Gives `T::entry` its number before `main`, on every rank, if the program can call `id` anywhere.
template <class T>
class Registered {
 public:
  static FunctionId id() {
    static_cast<void>(&at_start);
    return number();
  }

 private:
  // A function's static, so that a pool used during static initialisation still finds the number.
  static FunctionId number() {
    static const FunctionId value = register_entry(T::entry, typeid(T));
    return value;
  }
  static inline const FunctionId at_start = number();
};

/// A plain function travels as its module and its offset there.
using CodeAddress = void (*)();
void encode_address(Writer& out, CodeAddress address);
CodeAddress decode_address(Reader& in);

}  // namespace drover::detail
