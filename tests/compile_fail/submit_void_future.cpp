// expect: a Future<void> has no value to pass. Write {.after = {future}}
#include <drover/drover.hpp>

void drive(drover::Pool& pool) {
  pool.submit([](auto) {}, pool.submit([] {}));
}
