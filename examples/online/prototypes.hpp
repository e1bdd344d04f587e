#pragma once

#include <drover/versioned_reindex.hpp>
#include <drover/versioned_types.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/fashion_mnist.hpp"

/// A classifier that keeps a few typical images of each class, and gives an image the class of the nearest.
namespace online {

using Pixels = std::array<std::uint8_t, fashion_mnist::image_size>;

struct Example {
  Pixels pixels{};
  std::uint8_t label = 0;
};

struct Prototype {
  std::array<float, fashion_mnist::image_size> mean{};
  float weight = 0;          ///< How many images the mean stands for, with old ones counting less.
  std::uint32_t recent = 0;  ///< Images that were nearest to it since the last refinement.
  int age = 0;               ///< Refinements since it was made.
};

/// The prototypes of each class. It starts with one for each.
struct Model {
  std::vector<std::vector<Prototype>> classes{fashion_mnist::classes, std::vector<Prototype>(1)};
};

/// The images of one batch that were nearest to one prototype.
struct Tally {
  std::uint32_t count = 0;
  std::vector<std::uint32_t> sum;  ///< Of each pixel; empty if there were none.
};

/// What a batch says about one class: a tally for each of its prototypes.
using Update = std::vector<Tally>;

/// What a refinement did to each class.
using Change = std::vector<drover::Reindex>;

/// An update for each class.
std::vector<Update> tally(const Model& model, const std::vector<Example>& batch);

/// Moves prototypes towards their images. The tallies of prototypes that are gone are dropped.
void merge(Model& model, const Update& update, const drover::MergeContext<Change>& context);

/// Deletes starved prototypes, and splits crowded ones while their class has fewer than `limit`.
Change refine(Model& model, std::size_t limit, int max_staleness);

/// How many of the examples the model gives their own label.
std::size_t count_correct(const Model& model, const std::vector<Example>& examples);

}  // namespace online
