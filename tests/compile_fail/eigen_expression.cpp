// expect: drover: an Eigen expression, Map, Block or Ref does not own its data
#include <drover/detail/codec.hpp>

#include <Eigen/Core>

void send(drover::detail::Writer& writer, const Eigen::MatrixXd& a) { drover::detail::encode(writer, a * a); }
