#include <drover/drover.hpp>

#include <iostream>
#include <ranges>

int main() {
  return drover::run([](drover::Pool& pool) {
    long sum = 0;
    for (const long square : pool.map([](long i) { return i * i; }, std::views::iota(0L, 10L))) sum += square;
    std::cout << sum << " from " << pool.workers() << " workers\n";
  });
}
