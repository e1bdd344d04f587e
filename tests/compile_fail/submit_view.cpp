// expect: Copy the data into a std::string or std::vector
#include <drover/drover.hpp>

void drive(drover::Pool& pool, std::string_view name) {
  pool.submit([](std::string_view text) { return text.size(); }, name);
}
