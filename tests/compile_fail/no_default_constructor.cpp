// expect: drover: this type can be saved but not rebuilt
#include <drover/detail/codec.hpp>

struct Sized {
  explicit Sized(int initial) : size(initial) {}
  int size;
  template <class Archive>
  void serialize(Archive& archive) {
    archive(size);
  }
};

Sized receive(drover::detail::Reader& reader) { return drover::detail::decode<Sized>(reader); }
