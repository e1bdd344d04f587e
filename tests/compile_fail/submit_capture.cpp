// expect: Leave its [] empty and pass the captured values as arguments
#include <drover/drover.hpp>

void drive(drover::Pool& pool, int offset) {
  pool.submit([offset](int x) { return x + offset; }, 1);
}
