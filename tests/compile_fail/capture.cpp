// expect: drover: a lambda with captures cannot travel. Leave its [] empty and pass the captured values
#include <drover/detail/codec.hpp>

void send(drover::detail::Writer& writer, int offset) {
  drover::detail::encode(writer, [offset](auto x) { return x + offset; });
}
