// expect: drover: a struct with a base class does not travel by itself
#include <drover/detail/codec.hpp>

struct Base {
  int id;
};
struct Derived : Base {
  int more;
};

void send(drover::detail::Writer& writer, const Derived& value) { drover::detail::encode(writer, value); }
