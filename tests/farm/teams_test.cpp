#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <set>

#include "farm/farm.hpp"

namespace farm {
namespace {

using drover::Team;
using testing::Each;

/// At least three workers, under any launcher.
const Config three_or_more{.threads = 3};

/// The message with which a team of three fails.
std::string failure_of(Pool& pool, void (*task)()) {
  return error_of([&] { pool.submit({.team = 3}, task).get(); });
}

TEST(Teams, EachMemberHasARankAndAWorkerAndTheFutureHoldsTheResultOfTheFirst) {
  drive(three_or_more, [](Pool& pool) {
    for (const int size : {1, 2, pool.workers()}) {
      const auto result = pool.submit({.team = size}, [] {
        Team& team = this_task::team();
        EXPECT_EQ(team.worker(team.rank()), this_task::worker());
        const std::vector<int> ids = team.gather(this_task::worker().id);
        for (int rank = 0; rank < team.size(); ++rank) EXPECT_EQ(ids.at(rank), team.worker(rank).id);
        return std::pair(team.rank(), std::set(ids.begin(), ids.end()).size());
      });
      EXPECT_EQ(result.get(), std::pair(0, static_cast<std::size_t>(size)));
    }
    EXPECT_THAT(error_of([&] { pool.submit({.team = pool.workers() + 1}, [] {}); }),
                HasSubstr("larger than the pool"));
  });
}

TEST(Teams, ATaskWithoutTheOptionIsATeamOfOne) {
  drive([](Pool& pool) {
    const auto alone = [](long item) {
      Team& team = this_task::team();
      team.barrier();
      team.send(0, item);
      EXPECT_THAT(team.gather("me"), ElementsAre("me"));
      EXPECT_THAT(error_of([&] { return team.receive_any<int>(); }), HasSubstr("no other member is left"));
      return team.size() * team.all_reduce(team.broadcast(team.receive<long>(0), 0), std::plus<>());
    };
    EXPECT_EQ(pool.submit(alone, 7L).get(), 7);
    EXPECT_THAT(pool.map(alone, numbers(3)).collect(), ElementsAre(0, 1, 2));
    EXPECT_THAT(error_of([] { return this_task::team().rank(); }), HasSubstr("outside a task"));
  });
}

TEST(Teams, NoMemberPassesABarrierBeforeAllHaveReachedIt) {
  drive(three_or_more, [](Pool& pool) {
    Flags flags;
    const auto task = [](const Flag& arrivals) {
      for (std::size_t round = 1; round <= 5; ++round) {
        arrivals.raise();
        this_task::team().barrier();
        EXPECT_GE(arrivals.count(), 3 * round);
      }
    };
    pool.submit({.team = 3}, task, flags.make()).get();
  });
}

TEST(Teams, BarriersKeepTheirRulesInALongRunOfThem) {
  drive(three_or_more, [](Pool& pool) {
    Flags flags;
    const auto task = [](const Flag& arrivals) {
      Team& team = this_task::team();
      for (std::size_t round = 1; round <= 115; ++round) {
        arrivals.raise();
        team.barrier();
        EXPECT_GE(arrivals.count(), 3 * round);
      }
      team.send((team.rank() + 1) % 3, std::vector(100'000, 1));
      team.barrier();
      EXPECT_TRUE(team.try_receive_any<std::vector<int>>(0s));
      EXPECT_THAT(error_of([&] { team.rank() > 0 ? team.barrier() : static_cast<void>(team.gather(1)); }),
                  HasSubstr("member 0 called gather"));
      for (int round = 0; round < 5 * team.rank(); ++round) team.barrier();
    };
    pool.submit({.team = 3}, task, flags.make()).get();
  });
}

TEST(Teams, CollectivesCarryAnyValueAndFoldInOrderOfRank) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [](const drover::Shared<int>& handle) {
      Team& team = this_task::team();
      const std::string name(1, static_cast<char>('a' + team.rank()));
      EXPECT_EQ(team.broadcast(name, 2), "c");
      EXPECT_EQ(team.all_reduce(name, std::plus<>()), "abc");
      EXPECT_THAT(team.gather(name), ElementsAre("a", "b", "c"));
      EXPECT_THAT(team.all_reduce(std::array{team.rank(), 1}, std::minus<>()), ElementsAre(-3, -1));
      const auto join = [](std::vector<int> all, const std::vector<int>& more) {
        all.insert(all.end(), more.begin(), more.end());
        return all;
      };
      EXPECT_THAT(team.all_reduce(std::vector(team.rank(), team.rank()), join), ElementsAre(1, 2, 2));
      EXPECT_EQ(team.broadcast(std::vector(100'000, team.rank()), 1), std::vector(100'000, 1));
      EXPECT_EQ(team.broadcast(handle, 1).get(), 5);
    };
    pool.submit({.team = 3}, task, pool.share(5)).get();
  });
}

TEST(Teams, AReductionOfAnyLengthHasTheBitsOfTheSerialFold) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [](int leaver) {
      Team& team = this_task::team();
      if (team.rank() == leaver) return;
      for (const std::size_t length : {0, 1, 4096, 4097, 50'001}) {
        std::vector<float> mine;
        std::vector<float> expected(length);
        for (int rank = 0; rank < team.size(); ++rank) {
          std::minstd_rand random(rank + 1);
          for (std::size_t i = 0; i < length && rank != leaver; ++i) {
            const float number = 1e9F / static_cast<float>(random());
            expected[i] += number;
            if (rank == team.rank()) mine.push_back(number);
          }
        }
        EXPECT_TRUE(team.all_reduce(mine, std::plus<>()) == expected) << length;
        EXPECT_TRUE(team.all_reduce(std::move(mine), std::plus<>()) == expected) << length;
      }
    };
    for (const int leaver : {-1, 0}) pool.submit({.team = 3}, task, leaver).get();
  });
}

TEST(Teams, AMemberThatHasReturnedNoLongerCounts) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [] {
      Team& team = this_task::team();
      std::vector<int> present(team.size());
      std::iota(present.begin(), present.end(), 0);
      for (int round = 0; round < team.rank(); ++round) {
        present.erase(present.begin());
        team.barrier();
        EXPECT_EQ(team.gather(team.rank()), present);
        EXPECT_THAT(error_of([&] { return team.broadcast(1, round); }), HasSubstr("but has returned"));
      }
    };
    pool.submit({.team = pool.workers()}, task).get();
    const auto one_never_asks_for_its_team = [] {
      if (this_task::worker().id > 0) this_task::team().barrier();
    };
    pool.submit({.team = pool.workers()}, one_never_asks_for_its_team).get();
  });
}

TEST(Teams, AReceiveTakesTheOldestMessageOfItsType) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [] {
      Team& team = this_task::team();
      if (team.rank() > 0) {
        for (int i = 0; i < 20; ++i) team.send(0, std::vector(i % 2 == 0 ? 1 : 20'000, i));
        team.send(0, "last");
        return team.barrier();
      }
      team.barrier();
      EXPECT_EQ(team.receive<std::string>(2), "last");
      EXPECT_EQ(team.try_receive_any<std::string>(1h).value().from, 1);
      std::array<int, 3> next{};
      for (int i = 0; i < 40; ++i) {
        const auto [from, value] = team.receive_any<std::vector<int>>();
        EXPECT_EQ(value.back(), next.at(from)++);
      }
      EXPECT_THAT(error_of([&] { return team.receive<int>(1); }), HasSubstr("member 1 has returned"));
      EXPECT_THAT(error_of([&] { return team.try_receive_any<int>(1h); }), HasSubstr("no other member"));
      team.send(1, "dropped");
    };
    pool.submit({.team = 3}, task).get();
  });
}

TEST(Teams, ATimedReceiveGivesNothingUntilAMessageComes) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [] {
      Team& team = this_task::team();
      if (team.rank() == 1) {
        team.send(0, team.receive<int>(0) + 1);
        return 0;
      }
      EXPECT_FALSE(team.try_receive_any<int>(60ms));
      team.send(1, 41);
      for (;;) {
        if (const auto reply = team.try_receive_any<int>(0s)) return reply->value;
      }
    };
    EXPECT_EQ(pool.submit({.team = 2}, task).get(), 42);
  });
}

TEST(Teams, AFailureReleasesTheOthersAndTheFutureHasTheFirstCause) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [](int culprit) {
      Team& team = this_task::team();
      team.barrier();
      if (team.rank() == culprit) throw std::logic_error("the first cause");
      if (team.rank() == (culprit + 1) % 3) static_cast<void>(team.receive<int>(culprit));
      team.barrier();
      ADD_FAILURE() << "a barrier was passed without the member that failed";
    };
    for (int i = 0; i < 9; ++i) {
      EXPECT_THAT(error_of([&] { pool.submit({.team = 3}, task, i % 3).get(); }),
                  HasSubstr("the first cause"));
    }
  });
}

TEST(Teams, ARetrySeesNoMessageOfTheAttemptBefore) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [] {
      Team& team = this_task::team();
      if (team.rank() == 0 && this_task::attempt() < 3) throw std::runtime_error("again");
      team.send(0, this_task::attempt());
      team.barrier();
      return team.rank() == 0 ? team.receive<int>(1) + team.receive<int>(2) : 0;
    };
    EXPECT_EQ(pool.submit({.retries = 2, .team = 3}, task).get(), 6);
  });
}

TEST(Teams, ACancelOrATimeoutReleasesMembersThatWait) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [] {
      if (this_task::team().rank() == 0) until_stopped();
      this_task::team().barrier();
    };
    EXPECT_EQ(pool.submit({.timeout = 20ms, .team = 3}, task).error().kind(), Failure::timeout);
    auto cancelled = pool.submit({.team = 3}, task);
    static_cast<void>(cancelled.worker());
    cancelled.cancel();
    EXPECT_EQ(cancelled.error().kind(), Failure::cancelled);
  });
}

TEST(Teams, MembersThatDisagreeOnACollectiveAllGetAnError) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [] {
      Team& team = this_task::team();
      const bool odd = team.rank() == 1;
      EXPECT_THAT(error_of([&] { odd ? team.barrier() : static_cast<void>(team.gather(1)); }),
                  AllOf(HasSubstr("member 1 called barrier"), HasSubstr("called gather of int")));
      EXPECT_THAT(error_of([&] { return odd ? team.broadcast(1.F, 0) : team.broadcast(1., 0); }),
                  AllOf(HasSubstr("of float"), HasSubstr("of double")));
      EXPECT_THAT(error_of([&] { return team.broadcast(1, odd ? 2 : 0); }),
                  AllOf(HasSubstr("from member 2"), HasSubstr("from member 0")));
      EXPECT_THAT(error_of([&] { return team.all_reduce(std::vector(odd ? 2 : 9000, 1), std::plus<>()); }),
                  AllOf(HasSubstr("with 2 elements"), HasSubstr("with 9000 elements")));
      EXPECT_THAT(error_of([&] { return team.broadcast(1, 3); }), HasSubstr("from 0 to 2"));
      EXPECT_THAT(error_of([&] { team.send(-1, 0); }), HasSubstr("from 0 to 2"));
      std::thread([&] {
        EXPECT_THAT(error_of([&] { team.barrier(); }), HasSubstr("outside its task"));
      }).join();
      return team.all_reduce(1, std::plus<>());
    };
    EXPECT_EQ(pool.submit({.team = 3}, task).get(), 3);
  });
}

TEST(Teams, MembersThatWaitForEachOtherGetAnErrorThatNamesTheWaits) {
  drive(three_or_more, [](Pool& pool) {
    const auto receive_against_barrier = [] {
      Team& team = this_task::team();
      if (team.rank() == 1) static_cast<void>(team.receive_any<int>());
      team.send(1, 1.5);
      team.barrier();
    };
    EXPECT_THAT(failure_of(pool, receive_against_barrier),
                AllOf(HasSubstr("deadlock"), HasSubstr("member 0 waits in barrier for member"),
                      HasSubstr("member 1 waits in receive of int for any of members 0, 2")));
    const auto circle_beside_a_busy_member = [] {
      Team& team = this_task::team();
      static_cast<void>(team.rank() == 2 ? until_stopped() : team.receive<int>(1 - team.rank()));
    };
    EXPECT_THAT(failure_of(pool, circle_beside_a_busy_member),
                AllOf(HasSubstr("member 0 waits in receive of int for member 1"),
                      HasSubstr("member 1 waits in receive of int for member 0")));
  });
}

TEST(Teams, LongWaitsInTurnAreNoDeadlock) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [] {
      Team& team = this_task::team();
      const auto slow = [] { std::this_thread::sleep_for(70ms); };
      for (int turn = 0; turn < 2; ++turn) {
        if (team.rank() != turn) continue;
        if (turn == 1) static_cast<void>(team.receive<int>(0));
        this_task::submit(slow).get();
        team.send(1 - turn, turn);
      }
      return team.rank() == 0 ? team.receive<int>(1) : 0;
    };
    EXPECT_EQ(pool.submit({.team = 2}, task).get(), 1);
  });
}

TEST(Teams, ANestedTaskThatNeedsAWorkerAtABarrierIsADeadlockThatNamesBoth) {
  drive(three_or_more, [](Pool& pool) {
    const auto task = [] {
      Team& team = this_task::team();
      team.barrier();
      if (team.rank() == 0) this_task::submit({.name = "inner", .worker = team.worker(1).id}, [] {}).get();
      team.barrier();
    };
    EXPECT_THAT(failure_of(pool, task), AllOf(HasSubstr("deadlock"), HasSubstr("inner"),
                                              HasSubstr("member 1 waits in barrier for member")));
  });
}

TEST(Teams, ANestedTeamOnAMembersWorkerHasMessagesOfItsOwn) {
  drive(three_or_more, [](Pool& pool) {
    const auto outer = [](int workers) {
      Team& team = this_task::team();
      if (team.rank() == 1) {
        team.send(0, 1000);
        return team.all_reduce(0, std::plus<>());
      }
      const auto inner = [] {
        Team& nested = this_task::team();
        nested.send((nested.rank() + 1) % nested.size(), 1);
        return nested.all_reduce(nested.receive_any<int>().value, std::plus<>());
      };
      const int sum = this_task::submit({.team = workers - 1}, inner).get();
      return team.all_reduce(sum + team.receive<int>(1), std::plus<>());
    };
    EXPECT_EQ(pool.submit({.team = 2}, outer, pool.workers()).get(), 1000 + pool.workers() - 1);
  });
}

int count_members(int /*item*/) { return this_task::team().all_reduce(1, std::plus<>()); }

TEST(Teams, TeamsOfMixedSizesAndSingleTasksShareThePool) {
  drive(three_or_more, [](Pool& pool) {
    std::minstd_rand random(1);
    std::vector<std::pair<Future<int>, int>> counts;
    for (int i = 0; i < 20; ++i) {
      const int size = 1 + static_cast<int>(random() % pool.workers());
      counts.emplace_back(pool.submit({.team = size}, count_members, i), size);
      counts.emplace_back(pool.submit(count_members, i), 1);
    }
    EXPECT_THAT(pool.map({.team = 2}, count_members, std::vector(10, 0)).collect(), Each(2));
    for (const auto& [count, size] : counts) EXPECT_EQ(count.get(), size);
  });
}

TEST(Teams, AStreamOfSmallTasksDoesNotStarveALargeTeam) {
  drive(three_or_more, [](Pool& pool) {
    const auto feed = [&] { pool.submit([] { std::this_thread::sleep_for(1ms); }); };
    for (int i = 0; i < 2 * pool.workers(); ++i) feed();
    const auto large = pool.submit({.team = pool.workers()}, count_members, 0);
    while (!large.ready()) {
      feed();
      pool.wait_one();
    }
    EXPECT_EQ(large.get(), pool.workers());
  });
}

}  // namespace
}  // namespace farm
