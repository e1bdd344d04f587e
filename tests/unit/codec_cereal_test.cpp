// Every form in which cereal lets a type be saved. Its headers come after the codec has been used, as they
// do in a program that includes drover first.

#include "unit/codec_samples.hpp"

static_assert(drover::detail::is_flat<samples::Point>);

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cereal/types/polymorphic.hpp>
#include <cereal/types/vector.hpp>

namespace forms {

struct Split {
  int value = 0;
  template <class A>
  void save(A& archive, std::uint32_t version) const {
    archive(cereal::make_nvp("sum", value + static_cast<int>(version)));
  }
  template <class A>
  void load(A& archive, std::uint32_t version) {
    archive(CEREAL_NVP(value));
    value *= static_cast<int>(version);
  }
};

struct Minimal {
  int value = 0;
  template <class A>
  std::string save_minimal(const A& /*archive*/) const {
    return std::to_string(value);
  }
  template <class A>
  void load_minimal(const A& /*archive*/, const std::string& text) {
    value = -std::stoi(text);
  }
};

/// Its hook, which is outside it, leaves out `skipped`.
template <int Form>
struct Outside {
  int value = 0;
  int skipped = 0;
};
template <class A>
void serialize(A& archive, Outside<0>& outside, std::uint32_t /*version*/) {
  archive& outside.value;
}
template <class A>
int save_minimal(const A& /*archive*/, const Outside<1>& outside) {
  return outside.value;
}
template <class A>
void load_minimal(const A& /*archive*/, Outside<1>& outside, const int& value) {
  outside.value = value;
}

class Private {
 public:
  explicit Private(int value) : value_(value) {}
  [[nodiscard]] int value() const { return value_; }

 private:
  friend class cereal::access;
  Private() = default;
  template <class A>
  void serialize(A& archive) {
    archive(value_);
  }
  int value_ = 0;
};

struct Constructed {
  explicit Constructed(std::string initial) : text(std::move(initial)) {}
  std::string text;
  int extra = 0;
  template <class A>
  void save(A& archive) const {
    archive(text, extra);
  }
  template <class A>
  static void load_and_construct(A& archive, cereal::construct<Constructed>& construct) {
    std::string initial;
    archive(initial);
    construct(initial);
    archive(construct->extra);
  }
};

struct Unbuildable {
  explicit Unbuildable(int initial) : value(initial) {}
  int value;
  template <class A>
  void serialize(A& archive) {
    archive(value);
  }
};

struct Members {
  Unbuildable inner{0};
  double grid[2][2] = {};
  std::atomic<int> hits = 0;
  std::map<int, samples::Point> points;
  template <class A>
  void serialize(A& archive) {
    archive(inner, CEREAL_NVP(grid), hits, cereal::defer(points));
    archive.serializeDeferments();
  }
};

template <class Element>
struct Sized {
  std::vector<Element> elements;
  template <class A>
  void serialize(A& archive) {
    cereal::size_type size = elements.size();
    archive(cereal::make_size_tag(size));
    elements.resize(size);
    if constexpr (std::is_empty_v<Element>) {
      for (Element& element : elements) archive(element);
    } else {
      archive(cereal::binary_data(elements.data(), size * sizeof(Element)));
    }
  }
};

struct Shape {
  virtual ~Shape() = default;
  [[nodiscard]] virtual int area() const = 0;
  int scale = 1;
  template <class A>
  void serialize(A& archive) {
    archive(scale);
  }
};
template <int>
struct Side : virtual Shape {
  int length = 0;
  template <class A>
  void serialize(A& archive) {
    archive(cereal::virtual_base_class<Shape>(this), length);
  }
};
struct Rectangle : Side<0>, Side<1> {
  [[nodiscard]] int area() const override { return scale * Side<0>::length * Side<1>::length; }
  template <class A>
  void serialize(A& archive) {
    archive(cereal::base_class<Side<0>>(this), cereal::base_class<Side<1>>(this));
  }
};
struct Unregistered : Rectangle {};

struct Chosen : Split {
  int more = 0;
  template <class A>
  void serialize(A& archive) {
    archive(value, more);
  }
};

template <class Base>
struct Inherits : Base {
  int more = 0;
};

template <class Base>
struct Renames : Base {};

struct Extended : samples::Point {
  int z = 0;
};
template <class A>
void serialize(A& archive, Extended& extended) {
  archive(cereal::base_class<samples::Point>(&extended), extended.z);
}

struct Handle {
  const void* channel = nullptr;
};
struct HoldsHandles {
  std::vector<Handle> handles;
  template <class A>
  void serialize(A& archive) {
    archive(handles);
  }
};

}  // namespace forms

namespace cereal {
template <class A>
void save(A& archive, const forms::Outside<2>& outside) {
  archive << outside.value;
}
template <class A>
void load(A& archive, forms::Outside<2>& outside) {
  archive >> outside.value;
}
template <>
struct LoadAndConstruct<forms::Outside<3>> {
  template <class A>
  static void load_and_construct(A& archive, construct<forms::Outside<3>>& construct,
                                 std::uint32_t /*version*/) {
    construct();
    archive(construct->value);
  }
};
template <class A>
void save(A& archive, const forms::Outside<3>& outside, std::uint32_t /*version*/) {
  archive(outside.value);
}
}  // namespace cereal

CEREAL_CLASS_VERSION(forms::Split, 3)
CEREAL_REGISTER_TYPE(forms::Rectangle)
CEREAL_SPECIALIZE_FOR_ALL_ARCHIVES(forms::Chosen, cereal::specialization::member_serialize)

template <>
struct drover::detail::Codec<forms::Handle> {
  static void encode(Writer& writer, const forms::Handle& /*handle*/) { writer.handles.emplace_back(); }
  static forms::Handle decode(Reader& reader) { return {&reader}; }
};

namespace forms {
namespace {

using drover::detail::Kind;
using drover::detail::kind_of;
using samples::bytes_of;
using samples::round_trip;
using samples::withstands_damage;

static_assert(kind_of<Inherits<Split>> == Kind::inherited_hook);
static_assert(kind_of<Inherits<Outside<0>>> == Kind::inherited_hook);
static_assert(kind_of<Inherits<Outside<2>>> == Kind::inherited_hook);
static_assert(kind_of<Inherits<std::vector<int>>> == Kind::inherited_hook);
static_assert(kind_of<Renames<Inherits<Split>>> == Kind::inherited_hook &&
              kind_of<Renames<Split>> == Kind::hooked);
static_assert(!drover::detail::travels<Unbuildable>);
static_assert(
    cereal::traits::is_output_serializable<cereal::BinaryData<int>, drover::detail::OutputArchive>::value);
static_assert(
    cereal::traits::is_input_serializable<cereal::BinaryData<int>, drover::detail::InputArchive>::value);

TEST(Cereal, SaveAndLoadAreGivenTheClassVersion) { EXPECT_EQ(round_trip(Split{1}).value, (1 + 3) * 3); }

TEST(Cereal, MinimalMembersAreUsed) { EXPECT_EQ(round_trip(Minimal{5}).value, -5); }

TEST(Cereal, HooksOutsideTheTypeAreFoundInItsNamespaceAndInCereals) {
  const auto is_used = [](auto outside) {
    const auto copy = round_trip(outside);
    return copy.value == 1 && copy.skipped == 0;
  };
  EXPECT_TRUE(is_used(Outside<0>{1, 2}));
  EXPECT_TRUE(is_used(Outside<1>{1, 2}));
  EXPECT_TRUE(is_used(Outside<2>{1, 2}));
  EXPECT_TRUE(is_used(Outside<3>{1, 2}));
}

TEST(Cereal, AccessReachesPrivateHooksAndConstructors) {
  struct Holder {
    int before;
    Private inner;
    std::shared_ptr<const Private> pointer;
  };
  const Holder copy = round_trip(Holder{1, Private(2), std::make_shared<Private>(3)});
  EXPECT_EQ(std::pair(copy.inner.value(), copy.pointer->value()), std::pair(2, 3));
}

TEST(Cereal, LoadAndConstructServesValuesAndPointers) {
  Constructed value("long enough to be on the heap");
  value.extra = 4;
  const std::pair both(value, std::make_unique<Constructed>(value));
  const auto copy = round_trip(both);
  EXPECT_EQ(std::pair(copy.first.text, copy.second->extra), std::pair(value.text, 4));
  EXPECT_TRUE(withstands_damage(both));
}

TEST(Cereal, MembersAreLoadedInPlace) {
  const auto members = std::make_shared<Members>();
  members->inner.value = 1;
  members->grid[1][1] = 2;
  members->hits = 3;
  members->points[0] = {4, 5};
  const auto copy = round_trip(members);
  EXPECT_EQ(std::tuple(copy->inner.value, copy->grid[1][1], copy->hits.load(), copy->points.at(0).y),
            std::tuple(1, 2.0, 3, 5));
}

TEST(Cereal, SizeTagsAreCheckedAndAllowEmptyElements) {
  const Sized<int> numbers{{1, 2, 3}};
  EXPECT_EQ(round_trip(numbers).elements, numbers.elements);
  EXPECT_TRUE(withstands_damage(numbers));
  const auto copy = round_trip(std::pair(Sized<std::monostate>{std::vector<std::monostate>(100)}, 7));
  EXPECT_EQ(copy.first.elements.size(), 100U);
  EXPECT_EQ(copy.second, 7);
}

Rectangle rectangle() {
  Rectangle shape;
  shape.scale = 2;
  shape.Side<0>::length = 3;
  shape.Side<1>::length = 5;
  return shape;
}

TEST(Cereal, AVirtualBaseIsSavedOnceForEachObject) {
  EXPECT_EQ(bytes_of(rectangle()).size(), 3 * sizeof(int));
  EXPECT_EQ(round_trip(std::vector{rectangle(), rectangle()})[1].area(), 30);
}

TEST(Cereal, ARegisteredClassTravelsThroughPointersToItsBases) {
  const auto shared = std::make_shared<Rectangle>(rectangle());
  const std::tuple<std::unique_ptr<Shape>, std::shared_ptr<Side<1>>, std::shared_ptr<Rectangle>> pointers(
      std::make_unique<Rectangle>(rectangle()), shared, shared);
  const auto [unique, base, whole] = round_trip(pointers);
  EXPECT_EQ(unique->area(), 30);
  EXPECT_EQ(base->length, 5);
  EXPECT_EQ(base, whole);
  EXPECT_TRUE(withstands_damage(pointers));
}

TEST(Cereal, AnUnregisteredClassIsAnErrorThatNamesTheMacro) {
  EXPECT_THAT(
      [] { bytes_of(std::unique_ptr<Shape>(std::make_unique<Unregistered>())); },
      testing::ThrowsMessage<drover::Error>(testing::HasSubstr("CEREAL_REGISTER_TYPE(forms::Unregistered)")));
}

TEST(Cereal, ADerivedAggregateTravelsByItsOwnHook) {
  const Chosen chosen = round_trip(Chosen{{1}, 2});
  EXPECT_EQ(std::pair(chosen.value, chosen.more), std::pair(1, 2));
  const Extended extended = round_trip(Extended{{1, 2}, 3});
  EXPECT_EQ(std::pair(extended.y, extended.z), std::pair(2, 3));
}

TEST(Cereal, ANestedCodecIsGivenTheCallersWriterAndReader) {
  drover::detail::Writer writer;
  drover::detail::encode(writer, HoldsHandles{{{}, {}}});
  EXPECT_EQ(writer.handles.size(), 2U);
  drover::detail::Reader reader(writer.span());
  EXPECT_EQ(drover::detail::decode<HoldsHandles>(reader).handles.at(1).channel, &reader);
}

}  // namespace
}  // namespace forms
