// expect: Take each by value or by const reference
#include <drover/drover.hpp>

void drive(drover::Pool& pool, int total) {
  pool.submit([](int& sum) { ++sum; }, total);
}
