// expect: drover: to send an Eigen matrix, #include <drover/eigen.hpp>
#include <drover/detail/codec.hpp>

#include <Eigen/Core>

void send(drover::detail::Writer& writer, const Eigen::MatrixXd& value) {
  drover::detail::encode(writer, value);
}
