// expect: drover: a reference inside a struct or tuple cannot travel
#include <drover/detail/codec.hpp>

struct Scale {
  const double& factor;
};

void send(drover::detail::Writer& writer, const Scale& value) { drover::detail::encode(writer, value); }
