// expect: drover: a view, iterator or std::ref does not own its data
#include <drover/detail/codec.hpp>

struct Named {
  std::string_view name;
  template <class Archive>
  void serialize(Archive& archive) {
    archive(name);
  }
};

void send(drover::detail::Writer& writer, const Named& value) { drover::detail::encode(writer, value); }
