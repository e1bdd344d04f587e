// Arrays in a program that starts MPI itself: with MPI_Init, or with all threads if TEST_MPI_THREADS is set.

#include <drover/mpi.hpp>

#include <atomic>
#include <cmath>
#include <cstdlib>

#include "farm/farm.hpp"

namespace farm {
namespace {

using drover::mpi::Array;
using Longs = std::vector<long>;

int rank = 0;
int ranks = 0;

/// Collective.
bool is_one_host() {
  MPI_Comm host = MPI_COMM_NULL;
  int neighbours = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &neighbours);
  MPI_Comm_free(&host);
  return neighbours == ranks;
}

class World : public testing::Environment {
  void SetUp() override {
    int level = std::getenv("TEST_MPI_THREADS") != nullptr ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(nullptr, nullptr, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  }
  /// As in a `main` whose array is still in scope at the end.
  void TearDown() override {
    const Array<long> late(MPI_COMM_WORLD, 1, 1);
    const Array<long> later(MPI_COMM_WORLD, 1, 1, ranks / 2);
    late.put_async(0, Longs{1});
    later.put_async(0, Longs{1});
    MPI_Finalize();
    EXPECT_THAT(error_of([&] { return late.get(0); }), HasSubstr("MPI_Finalize"));
  }
};
const auto* const world = testing::AddGlobalTestEnvironment(new World);

TEST(MpiArray, EveryRankSeesEveryPutAfterAFenceAndOnlyTheRootHasAView) {
  for (const int root : {0, ranks - 1}) {
    const Array<long> a(MPI_COMM_WORLD, ranks + 1, 5000, root, -1);
    a.put_async(rank, Longs(5000, rank));
    a.fence();
    Longs seen(5000);
    for (int other = 0; other < ranks; ++other) {
      a.get_async(other, seen);
      a.flush();
      EXPECT_EQ(seen, Longs(5000, other));
      EXPECT_TRUE(a.written(other));
    }
    EXPECT_FALSE(a.written(ranks));
    EXPECT_EQ(a.get(ranks), Longs(5000, -1));
    EXPECT_EQ(a.view().size(), rank == root ? (ranks + 1) * 5000U : 0U);
    if (rank == root) {
      EXPECT_EQ(a.view()[(ranks - 1) * 5000UL], ranks - 1);
    }
  }
}

TEST(MpiArray, AccumulatesAllCountInTwoArraysWithDifferentRoots) {
  const Array<double> sum(MPI_COMM_WORLD, 1, 2);
  const Array<long> least(MPI_COMM_WORLD, 1, 1, ranks / 2);
  for (int round = 0; round < 10; ++round) {
    sum.accumulate(0, std::vector{1.0, 0.5});
    least.accumulate(0, Longs{100 + rank - round}, drover::Op::min);
  }
  sum.fence();
  EXPECT_THAT(sum.get(0), ElementsAre(10 * ranks, 5 * ranks));
  EXPECT_THAT(least.get(0), ElementsAre(91));
}

TEST(MpiArray, NoReaderSeesHalfOfAWrite) {
  const Array<long> a(MPI_COMM_WORLD, 1, 30'000);
  for (int round = 0; round < 10; ++round) {
    a.put(0, Longs(30'000, rank * 100 + round));
    const Longs seen = a.get(0);
    EXPECT_TRUE(seen == Longs(30'000, seen.front()));
  }
}

TEST(MpiArray, AccessCompletesWhileTheRootCallsNeitherMpiNorTheArray) {
  int level = 0;
  MPI_Query_thread(&level);
  const Array<long> a(MPI_COMM_WORLD, 1, 1);
  const bool always_served = level == MPI_THREAD_MULTIPLE || is_one_host();
  for (int round = 0; round < 20 && rank != 0; ++round) a.accumulate(0, Longs{1});
  while (rank == 0 && always_served && std::atomic_ref(a.view()[0]).load() < 20L * (ranks - 1))
    std::this_thread::sleep_for(1ms);
  a.fence();
  EXPECT_THAT(a.get(0), ElementsAre(20 * (ranks - 1)));
}

TEST(MpiArray, AFenceThrowsIfAnExceptionHasDestroyedTheArrayOnAnotherRank) {
  const std::string error = error_of([] {
    const Array<long> a(MPI_COMM_WORLD, ranks - 1, 1);
    a.put(rank, Longs{1});
    a.fence();
  });
  EXPECT_THAT(error, HasSubstr(rank == ranks - 1 ? "out of range" : "is freeing"));
}

TEST(MpiArray, TheWindowReachesTheSameElements) {
  const Array<double> a(MPI_COMM_WORLD, ranks, 2);
  MPI_Win window = a.window();
  if (window == MPI_WIN_NULL) {
    // Only between hosts may an MPI be unable to make one.
    EXPECT_FALSE(is_one_host());
    return;
  }
  const double mine = rank + 0.5;
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
  MPI_Put(&mine, 1, MPI_DOUBLE, 0, 2 * rank + 1, 1, MPI_DOUBLE, window);
  MPI_Win_unlock(0, window);
  a.fence();
  EXPECT_THAT(a.get(ranks - 1), ElementsAre(testing::IsNan(), ranks - 0.5));
  EXPECT_FALSE(a.written(rank));
}

TEST(MpiArray, ItMovesAndIsAnErrorToUseOnceFreed) {
  static_assert(!std::is_copy_constructible_v<Array<long>>);
  Array<long> a(MPI_COMM_WORLD, 1, 1);
  a = Array<long>(MPI_COMM_WORLD, 2, 3);
  EXPECT_EQ(a.chunk_size(), 3U);
  EXPECT_THAT(error_of([&] { a.put(2, Longs(3)); }), HasSubstr("out of range"));
  a.free();
  a.free();
  EXPECT_THAT(error_of([&] { a.put(0, Longs(3)); }), HasSubstr("after free()"));
  EXPECT_THAT(error_of([&] { a.fence(); }), HasSubstr("after free()"));
}

TEST(MpiArray, AnArrayThatCannotBeMadeIsAnErrorOnEveryRank) {
  const auto making = [](std::size_t chunks, int root) {
    return error_of([&] { return Array<long>(MPI_COMM_WORLD, chunks, 1000, root); });
  };
  EXPECT_THAT(making(1UL << 60U, 0), HasSubstr("overflows"));
  EXPECT_THAT(making(1UL << 40U, ranks - 1), HasSubstr("cannot allocate"));
  EXPECT_THAT(making(1, ranks), HasSubstr("cannot be the root"));
  EXPECT_THAT(making(1 + rank, 0), HasSubstr(ranks > 1 ? "but rank 1 with 2 chunks" : "no error"));
  EXPECT_THAT(error_of([] { return Array<long>(MPI_COMM_NULL, 1, 1); }), HasSubstr("MPI_COMM_NULL"));
}

TEST(SessionArray, APoolsArrayLastsFromOneRunToTheNext) {
  drover::mpi::Session session(MPI_COMM_WORLD);
  drover::Array<long> a;
  const auto add = [](const drover::Array<long>& b) {
    for (std::size_t chunk = 0; chunk < b.chunks(); ++chunk) b.accumulate(chunk, Longs{1});
  };
  for (const long run : {1, 2}) {
    const int status = session.run([&](Pool& pool) {
      if (!a.valid()) a = pool.array<long>(ranks, 1, {.spread = true});
      for (int id = 0; id < pool.workers(); ++id) pool.submit({.worker = id}, add, a);
      // The driver makes no other call that could serve the workers.
      while (a.get(0).front() < run * pool.workers()) std::this_thread::sleep_for(1ms);
      pool.wait_all();
      EXPECT_THAT(a.get(ranks - 1), ElementsAre(run * pool.workers()));
    });
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace farm
