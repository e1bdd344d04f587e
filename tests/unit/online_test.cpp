#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "examples/online/prototypes.hpp"

namespace online {
namespace {

using testing::ElementsAre;

Example grey(std::uint8_t shade, std::uint8_t label = 0) {
  Example example{.label = label};
  example.pixels.fill(shade);
  return example;
}

Prototype prototype(float shade, std::uint32_t recent, int age = 1) {
  Prototype made{.recent = recent, .age = age};
  made.mean.fill(shade);
  return made;
}

std::vector<float> shades(const std::vector<Prototype>& prototypes) {
  std::vector<float> result;
  result.reserve(prototypes.size());
  for (const Prototype& each : prototypes) result.push_back(each.mean[0]);
  return result;
}

TEST(Online, RefiningSplitsTheCrowdedAndDeletesTheStarvedButNotTheYoung) {
  Model model;
  model.classes[0] = {prototype(10, 0), prototype(50, 90), prototype(100, 10), prototype(200, 0, 0)};
  Model full = model;
  refine(model, 64, 1);
  EXPECT_THAT(shades(model.classes[0]),
              ElementsAre(testing::FloatNear(50, 2), 100, 200, 100 - model.classes[0][0].mean[0]));
  EXPECT_NE(model.classes[0][0].mean, model.classes[0][3].mean);
  EXPECT_EQ(model.classes[1].size(), 1);
  refine(full, 3, 1);
  EXPECT_THAT(shades(full.classes[0]), ElementsAre(50, 100, 200));
}

TEST(Online, AStaleUpdateReachesThePrototypesThatItWasComputedFor) {
  Model model;
  model.classes[3] = {prototype(10, 0), prototype(100, 50), prototype(200, 50)};
  const std::vector<Update> updates =
      tally(model, {grey(0, 3), grey(110, 3), grey(120, 3), grey(190, 3), grey(99)});
  const std::vector<Change> changes{refine(model, 2, 1)};
  merge(model, updates[3], {{.part = 3}, 1, changes});
  EXPECT_THAT(shades(model.classes[3]), ElementsAre(115, 190));
  EXPECT_EQ(count_correct(model, {grey(120, 3), grey(180, 3), grey(180, 4), grey(1, 3)}), 2);
}

}  // namespace
}  // namespace online
