// test-npy DTYPE FROM TO [FROM TO]...: loads each file as a spread array, and saves it again.
// It prints a line for each: the array's shape, or the error.

#include <drover/drover.hpp>

#include <complex>
#include <iostream>
#include <map>
#include <string>

namespace {

template <class T>
void copy_npy(drover::Pool& pool, const char* from, const char* to) {
  const auto array = pool.load_array<T>(from, {.spread = true});
  array.save(to);
  std::cout << array.chunks() << ' ' << array.chunk_size() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return drover::run([argc, argv](drover::Pool& pool) {
    const std::map<std::string, decltype(&copy_npy<bool>)> copiers{
        {"bool", copy_npy<bool>},
        {"uint8", copy_npy<std::uint8_t>},
        {"int32", copy_npy<std::int32_t>},
        {"float64", copy_npy<double>},
        {"longdouble", copy_npy<long double>},
        {"complex64", copy_npy<std::complex<float>>},
    };
    for (int i = 2; i + 1 < argc; i += 2) {
      try {
        copiers.at(argv[1])(pool, argv[i], argv[i + 1]);
      } catch (const drover::Error& error) {
        std::cout << error.what() << '\n';
      }
    }
  });
}
