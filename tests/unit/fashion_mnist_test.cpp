#include "examples/common/fashion_mnist.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/scratch.hpp"

namespace {

class FashionMnist : public testing::Test {
 protected:
  void SetUp() override {
    write(labels(), {0x801, 2}, {9, 0});
    std::vector<std::uint8_t> pixels(2 * fashion_mnist::image_size, 7);
    pixels.back() = 255;
    write(images(), {0x803, 2, 28, 28}, pixels);
  }

  static void write(const std::filesystem::path& path, std::initializer_list<std::uint32_t> header,
                    const std::vector<std::uint8_t>& body) {
    std::vector<std::uint8_t> bytes;
    for (const std::uint32_t number : header) {
      for (const unsigned shift : {24U, 16U, 8U, 0U})
        bytes.push_back(static_cast<std::uint8_t>(number >> shift));
    }
    bytes.insert(bytes.end(), body.begin(), body.end());
    gzFile file = gzopen(path.c_str(), "wb");
    ASSERT_EQ(gzfwrite(bytes.data(), 1, bytes.size(), file), bytes.size());
    ASSERT_EQ(gzclose(file), Z_OK);
  }

  [[nodiscard]] std::filesystem::path labels() const { return folder_ / "t10k-labels-idx1-ubyte.gz"; }
  [[nodiscard]] std::filesystem::path images() const { return folder_ / "t10k-images-idx3-ubyte.gz"; }
  [[nodiscard]] fashion_mnist::Images load() const {
    return fashion_mnist::load(folder_, fashion_mnist::Part::test);
  }

  void expect_refusal(const std::filesystem::path& file, const std::string& fault) const {
    EXPECT_THAT([this] { return load(); },
                testing::ThrowsMessage<std::runtime_error>(
                    testing::AllOf(testing::HasSubstr(file.string()), testing::HasSubstr(fault))));
  }

 private:
  support::Scratch scratch_;
  std::filesystem::path folder_ = scratch_.path();
};

TEST_F(FashionMnist, ImagesComeWithTheirLabels) {
  const fashion_mnist::Images loaded = load();
  EXPECT_THAT(loaded.labels, testing::ElementsAre(9, 0));
  EXPECT_EQ(loaded.image(0).back(), 7);
  EXPECT_EQ(loaded.image(1).back(), 255);
}

TEST_F(FashionMnist, AMissingFileNamesThePackage) {
  std::filesystem::remove(images());
  expect_refusal(images(), "Install the package dataset-fashion-mnist");
}

TEST_F(FashionMnist, AFileCutAtAnyByteIsRefused) {
  for (std::uintmax_t size = std::filesystem::file_size(images()); size-- > 0;) {
    std::filesystem::resize_file(images(), size);
    expect_refusal(images(), "cut short");
  }
}

TEST_F(FashionMnist, AWrongChecksumIsRefused) {
  std::fstream(images(), std::ios::in | std::ios::out | std::ios::binary).seekp(-8, std::ios::end) << "oops";
  expect_refusal(images(), "corrupt");
}

TEST_F(FashionMnist, ImagesThatDoNotMatchTheirHeaderOrLabelsAreRefused) {
  write(images(), {0x801, 2}, {9, 0});
  expect_refusal(images(), "not an IDX file of images");
  write(images(), {0x803, 3, 28, 28}, {});
  expect_refusal(images(), "3 images for 2 labels");
  write(images(), {0x803, 2, 32, 32}, {});
  expect_refusal(images(), "32 by 32");
}

TEST_F(FashionMnist, ImpossibleLabelsAreRefused) {
  write(labels(), {0x801, 2}, {10, 0});
  expect_refusal(labels(), "the label 10");
  write(labels(), {0x801, 2}, {1, 2, 3});
  expect_refusal(labels(), "longer than its header says");
  write(labels(), {0x801, 0xFFFFFFFF}, {});
  expect_refusal(labels(), "claims 4294967295 labels");
}

}  // namespace
