// expect: drover: a char pointer cannot travel. Pass a std::string
#include <drover/detail/codec.hpp>

void send(drover::detail::Writer& writer, const std::vector<const char*>& value) {
  drover::detail::encode(writer, value);
}
