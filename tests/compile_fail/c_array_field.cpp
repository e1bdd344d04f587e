// expect: drover: a C array cannot travel. Use std::array
#include <drover/detail/codec.hpp>

struct Particle {
  double position[3];
  double mass;
};

void send(drover::detail::Writer& writer, const Particle& value) { drover::detail::encode(writer, value); }
