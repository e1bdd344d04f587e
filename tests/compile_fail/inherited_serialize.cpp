// expect: drover: this struct inherits serialize or save
#include <drover/detail/codec.hpp>

struct Base {
  int id;
  template <class Archive>
  void serialize(Archive& archive) {
    archive(id);
  }
};
struct Derived : Base {
  int more;
};

void send(drover::detail::Writer& writer, const Derived& value) { drover::detail::encode(writer, value); }
