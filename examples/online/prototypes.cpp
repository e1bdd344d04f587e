#include "prototypes.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>
#include <utility>

namespace online {
namespace {

/// Whole numbers, because their sums are exact in any order, and so compile to vector instructions.
Pixels rounded(const Prototype& prototype) {
  Pixels pixels{};
  std::ranges::transform(prototype.mean, pixels.begin(), [](float value) {
    return static_cast<std::uint8_t>(std::lround(std::clamp(value, 0.0F, 255.0F)));
  });
  return pixels;
}

std::vector<std::vector<Pixels>> rounded(const Model& model) {
  std::vector<std::vector<Pixels>> classes;
  for (const std::vector<Prototype>& prototypes : model.classes) {
    std::vector<Pixels>& images = classes.emplace_back();
    for (const Prototype& prototype : prototypes) images.push_back(rounded(prototype));
  }
  return classes;
}

int squared_distance(const Pixels& first, const Pixels& second) {
  int sum = 0;
  const std::uint8_t* other = second.data();
  for (const std::uint8_t pixel : first) {
    const int difference = pixel - *other++;
    sum += difference * difference;
  }
  return sum;
}

struct Match {
  std::size_t index = 0;
  int distance = 0;
};

Match nearest(const std::vector<Pixels>& candidates, const Pixels& image) {
  Match best;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const int distance = squared_distance(candidates[index], image);
    if (index == 0 || distance < best.distance) best = {index, distance};
  }
  return best;
}

/// Returns a twin, and nudges the two apart so that the next batches divide the images between them.
Prototype split(Prototype& parent, std::minstd_rand& random) {
  parent.weight /= 2;
  parent.age = 0;
  Prototype twin = parent;
  for (std::size_t pixel = 0; pixel < fashion_mnist::image_size; ++pixel) {
    const float nudge = random() % 2 == 0 ? 2.0F : -2.0F;
    parent.mean[pixel] += nudge;
    twin.mean[pixel] -= nudge;
  }
  return twin;
}

drover::Reindex refine_class(std::vector<Prototype>& prototypes, std::size_t limit, int max_staleness) {
  std::vector<std::size_t> by_load(prototypes.size());
  std::iota(by_load.begin(), by_load.end(), 0);
  std::ranges::stable_sort(by_load, std::greater(),
                           [&](std::size_t index) { return prototypes[index].recent; });
  std::size_t total = 0;
  for (const Prototype& prototype : prototypes) total += prototype.recent;

  // A young prototype is spared, because the updates merged so far may all be from before it was made.
  std::vector<std::size_t> starved;
  for (const std::size_t index : by_load) {
    const Prototype& prototype = prototypes[index];
    if (prototype.age >= max_staleness && 8 * prototypes.size() * prototype.recent < total)
      starved.push_back(index);
  }

  std::vector<Prototype> twins;
  std::minstd_rand random(static_cast<std::minstd_rand::result_type>(total));
  for (Prototype& prototype : prototypes) {
    ++prototype.age;
    prototype.weight /= 2;
  }
  for (const std::size_t index : by_load) {
    const bool crowded = total > 0 && prototypes.size() * prototypes[index].recent >= total;
    if (!crowded || prototypes.size() - starved.size() + twins.size() >= limit) break;
    twins.push_back(split(prototypes[index], random));
  }
  for (Prototype& prototype : prototypes) prototype.recent = 0;
  for (Prototype& twin : twins) twin.recent = 0;
  return drover::erase_and_append(prototypes, std::move(starved), std::move(twins));
}

}  // namespace

std::vector<Update> tally(const Model& model, const std::vector<Example>& batch) {
  const std::vector<std::vector<Pixels>> classes = rounded(model);
  std::vector<Update> updates;
  updates.reserve(classes.size());
  for (const std::vector<Pixels>& prototypes : classes) updates.emplace_back(prototypes.size());
  for (const auto& [pixels, label] : batch) {
    Tally& found = updates[label][nearest(classes[label], pixels).index];
    ++found.count;
    found.sum.resize(pixels.size());
    std::ranges::transform(found.sum, pixels, found.sum.begin(), std::plus());
  }
  return updates;
}

void merge(Model& model, const Update& update, const drover::MergeContext<Change>& context) {
  const std::size_t label = context.stamp.part;
  Update tallies = update;
  for (const Change& change : context.changes) tallies = change[label].carry(std::move(tallies));
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    const auto& [count, sum] = tallies[index];
    if (count == 0) continue;
    Prototype& prototype = model.classes[label][index];
    const float before = prototype.weight;
    prototype.weight += static_cast<float>(count);
    prototype.recent += count;
    for (std::size_t pixel = 0; pixel < sum.size(); ++pixel) {
      prototype.mean[pixel] =
          (before * prototype.mean[pixel] + static_cast<float>(sum[pixel])) / prototype.weight;
    }
  }
}

Change refine(Model& model, std::size_t limit, int max_staleness) {
  Change change;
  for (std::vector<Prototype>& prototypes : model.classes)
    change.push_back(refine_class(prototypes, limit, max_staleness));
  return change;
}

std::size_t count_correct(const Model& model, const std::vector<Example>& examples) {
  const std::vector<std::vector<Pixels>> classes = rounded(model);
  std::vector<int> distances(classes.size());
  std::size_t correct = 0;
  for (const Example& example : examples) {
    for (std::size_t label = 0; label < classes.size(); ++label) {
      distances[label] = nearest(classes[label], example.pixels).distance;
    }
    if (std::ranges::min_element(distances) - distances.begin() == example.label) ++correct;
  }
  return correct;
}

}  // namespace online
