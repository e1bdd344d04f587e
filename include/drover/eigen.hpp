#pragma once

// Lets Eigen's dense matrices and arrays be the arguments and results of tasks.

#include <drover/detail/codec.hpp>

#include <Eigen/Core>
#include <cstddef>
#include <cstdint>

namespace drover::detail {

/// Rows, columns, then the coefficients in the order in which they are stored.
template <class Dense>
struct DenseCodec {
  using Scalar = typename Dense::Scalar;

  static void encode(Writer& writer, const Dense& dense) {
    writer.put(static_cast<std::uint64_t>(dense.rows()));
    writer.put(static_cast<std::uint64_t>(dense.cols()));
    const auto count = static_cast<std::size_t>(dense.size());
    if constexpr (is_flat<Scalar>) {
      writer.write(dense.data(), count * sizeof(Scalar));
    } else {
      for (std::size_t i = 0; i < count; ++i) detail::encode(writer, dense.data()[i]);
    }
  }

  static Dense decode(Reader& reader) {
    const std::size_t rows = read_extent(reader, Dense::RowsAtCompileTime, Dense::MaxRowsAtCompileTime);
    const std::size_t columns = read_extent(reader, Dense::ColsAtCompileTime, Dense::MaxColsAtCompileTime);
    if (columns != 0 && rows > reader.remaining() / (is_flat<Scalar> ? sizeof(Scalar) : 1) / columns) {
      throw_garbled("a matrix is larger than the bytes that follow");
    }
    Dense dense;
    dense.resize(static_cast<Eigen::Index>(rows), static_cast<Eigen::Index>(columns));
    if constexpr (is_flat<Scalar>) {
      reader.read(dense.data(), rows * columns * sizeof(Scalar));
    } else {
      for (std::size_t i = 0; i < rows * columns; ++i) dense.data()[i] = detail::decode<Scalar>(reader);
    }
    return dense;
  }

 private:
  static std::size_t read_extent(Reader& reader, Eigen::Index fixed, Eigen::Index most) {
    const auto extent = reader.get<std::int64_t>();
    if (extent < 0 || (fixed != Eigen::Dynamic && extent != fixed) ||
        (most != Eigen::Dynamic && extent > most)) {
      throw_garbled("a matrix has a shape that its type does not allow");
    }
    return static_cast<std::size_t>(extent);
  }
};

template <class Scalar, int Rows, int Columns, int Options, int MaxRows, int MaxColumns>
struct Codec<Eigen::Matrix<Scalar, Rows, Columns, Options, MaxRows, MaxColumns>>
    : DenseCodec<Eigen::Matrix<Scalar, Rows, Columns, Options, MaxRows, MaxColumns>> {};

template <class Scalar, int Rows, int Columns, int Options, int MaxRows, int MaxColumns>
struct Codec<Eigen::Array<Scalar, Rows, Columns, Options, MaxRows, MaxColumns>>
    : DenseCodec<Eigen::Array<Scalar, Rows, Columns, Options, MaxRows, MaxColumns>> {};

}  // namespace drover::detail
