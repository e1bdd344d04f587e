// Any bytes must be rejected with an Error, or decode to a value that then travels unchanged.

#include <cereal/types/polymorphic.hpp>
#include <cstdlib>
#include <forward_list>
#include <queue>
#include <valarray>

#include "unit/codec_samples.hpp"

namespace fuzzed {

struct Base {
  virtual ~Base() = default;
  std::vector<std::uint16_t> numbers;

  template <class Archive>
  void serialize(Archive& archive, std::uint32_t /*version*/) {
    cereal::size_type size = numbers.size();
    archive(cereal::make_size_tag(size));
    numbers.resize(size);
    archive(cereal::binary_data(numbers.data(), size * sizeof(std::uint16_t)));
  }
};

struct Derived : Base {
  std::unique_ptr<Base> next;

  template <class Archive>
  void serialize(Archive& archive, std::uint32_t /*version*/) {
    archive(cereal::base_class<Base>(this), next);
  }
};

using Pointers =
    std::vector<std::variant<std::shared_ptr<int>, std::shared_ptr<std::string>, std::shared_ptr<Base>>>;
using Others = std::tuple<std::valarray<bool>, std::forward_list<std::string>, std::priority_queue<int>>;

}  // namespace fuzzed

CEREAL_REGISTER_TYPE_WITH_NAME(fuzzed::Derived, "D")

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using samples::is_rejected_or_sound;
  const auto bytes = std::as_bytes(std::span(data, size));
  const bool sound =
      is_rejected_or_sound<samples::Record>(bytes) && is_rejected_or_sound<samples::Tree>(bytes) &&
      is_rejected_or_sound<fuzzed::Pointers>(bytes) && is_rejected_or_sound<fuzzed::Others>(bytes);
  if (!sound) std::abort();
  return 0;
}
