#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

/// Reads Fashion-MNIST, Zalando Research's 28 by 28 grey pictures of ten kinds of clothing.
namespace fashion_mnist {

inline constexpr std::size_t side = 28;
inline constexpr std::size_t image_size = side * side;
inline constexpr std::size_t classes = 10;

/// The most images that one file may hold. The training set has 60,000.
inline constexpr std::size_t max_images = 1'000'000;

/// Where Debian's `dataset-fashion-mnist` puts the files.
inline constexpr const char* default_folder = "/usr/share/datasets/fashion-mnist";

/// Labelled images. It is a plain aggregate, so it can be passed to a task or shared.
struct Images {
  std::vector<std::uint8_t> pixels;  ///< `image_size` for each image, row by row; 0 is the background.
  std::vector<std::uint8_t> labels;  ///< Each is below `classes`.

  [[nodiscard]] std::size_t size() const noexcept { return labels.size(); }

  [[nodiscard]] std::span<const std::uint8_t> image(std::size_t index) const {
    return std::span(pixels).subspan(index * image_size, image_size);
  }
};

enum class Part : std::uint8_t { train, test };

/// Reads one part from its two gzipped IDX files in `folder`. The result holds at least one image.
/// Throws `std::runtime_error`, naming the file and the fault, if one is missing or damaged.
Images load(const std::filesystem::path& folder, Part part);

}  // namespace fashion_mnist
