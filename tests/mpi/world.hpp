#pragma once

// MPI's life in a test program that starts it itself.

#include <gmock/gmock.h>
#include <mpi.h>

namespace world {

class Lifetime : public testing::Environment {
 public:
  explicit Lifetime(bool plain) : plain_(plain) {}

  void SetUp() override {
    int level = 0;
    plain_ ? MPI_Init(nullptr, nullptr) : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
    MPI_Query_thread(&level);
    ASSERT_EQ(level == MPI_THREAD_MULTIPLE, !plain_);
  }
  void TearDown() override { MPI_Finalize(); }

 private:
  bool plain_;
};

/// With `plain`, the tests run after `MPI_Init`, so that only the main thread may call MPI.
inline bool start_with_tests(bool plain) {
  return testing::AddGlobalTestEnvironment(new Lifetime(plain)) != nullptr;
}

inline int rank(MPI_Comm comm = MPI_COMM_WORLD) {
  int result = 0;
  MPI_Comm_rank(comm, &result);
  return result;
}

inline int size(MPI_Comm comm = MPI_COMM_WORLD) {
  int result = 0;
  MPI_Comm_size(comm, &result);
  return result;
}

}  // namespace world
