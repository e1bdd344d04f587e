// Prints the seconds that the distance matrix of some files takes, start-up aside.

#include <drover/drover.hpp>

#include <iostream>

#include "bench/report.hpp"
#include "examples/ncd/farm.hpp"

int main(int argc, char** argv) {
  return drover::run([&](drover::Pool& pool) {
    const std::vector<ncd::File> files = ncd::read_files({argv + 1, argv + argc}, 1000, std::cerr);
    pool.everywhere([] {});
    fmt::print("{}\n", bench::seconds([&] { return ncd::distance_matrix(pool, files); }));
  });
}
