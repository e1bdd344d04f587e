#include <drover/eigen.hpp>

#include <gtest/gtest.h>

#include "unit/codec_samples.hpp"

namespace samples {
namespace {

using drover::detail::Kind;
using drover::detail::kind_of;

static_assert(kind_of<Eigen::Map<Eigen::VectorXd>> == Kind::eigen_expression);
static_assert(kind_of<Eigen::Ref<const Eigen::MatrixXd>> == Kind::eigen_expression);
static_assert(kind_of<decltype(Eigen::MatrixXd().row(0))> == Kind::eigen_expression);
static_assert(kind_of<decltype(Eigen::MatrixXd() * Eigen::MatrixXd())> == Kind::eigen_expression);

struct Layer {
  Eigen::MatrixXd weights;
  Eigen::Vector2i shape;
  Eigen::Array<bool, 1, Eigen::Dynamic> mask;
};

TEST(Eigen, MatricesInAnAggregateKeepTheirShapesAndValues) {
  Layer layer{Eigen::MatrixXd{{1, 2, 3}, {4, 5, 6}}, {7, 8}, {}};
  layer.mask.setConstant(3, true);
  const Layer copy = round_trip(layer);
  ASSERT_EQ(copy.weights.rows(), 2);
  EXPECT_TRUE(copy.weights == layer.weights);
  EXPECT_EQ(copy.shape.y(), 8);
  EXPECT_EQ(copy.mask.count(), 3);
  EXPECT_TRUE(withstands_damage(layer));
}

TEST(Eigen, AMatrixWithNoRowsKeepsItsColumns) { EXPECT_EQ(round_trip(Eigen::MatrixXd(0, 5)).cols(), 5); }

}  // namespace
}  // namespace samples
