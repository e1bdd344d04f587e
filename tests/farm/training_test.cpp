// The parameter server. Most tests put a topology on a pool that is large enough under any launcher.

#include <drover/team.hpp>
#include <drover/training.hpp>

#include <set>

#include "farm/farm.hpp"

namespace farm::training {

using drover::Role;
using drover::Topology;
using drover::TrainOptions;
using Checkpoint = drover::Checkpoint<double>;
using Trainer = drover::Trainer<double>;
using Numbers = std::vector<double>;
using Steps = std::vector<std::int64_t>;
using testing::DoubleNear;
using testing::Each;
using testing::Pointwise;

const Topology sandblaster{{1, 3, 1}, {1, 2, 1}, true};
const Topology all_reduce{{1, 3, 1}, {1, 3, 1}, false};
const Topology downpour{{2, 2, 1}, {1, 2, 1}, true};
const Topology hogwild{{3, 1, 1}, {3, 1, 1}, false};
const Topology packed{{4, 2, 4}, {2, 4, 2}, true};
const Topology co_located{{2, 4, 2}, {1, 2, 2}, false};
const Topology two_groups{.workers = {.groups = 2}};
const Topology two_replicas{.workers = {.groups = 2}, .servers = {.groups = 2}};

/// Runs a driver on at least so many workers.
void drive_on(int workers, void (*driver)(Pool&)) {
  // Every rank has to know how many there are, and only a task can tell it.
  static const int ranks =
      drover::run({.threads = 1, .root_works = true}, [](Pool& pool) { return pool.workers(); });
  drive({.threads = (workers + ranks - 1) / ranks}, driver);
}

Topology with_workspace(Topology topology, const Flags& folder) {
  topology.workspace = folder.folder();
  return topology;
}

std::string text_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

constexpr std::size_t size = 11;
const Numbers zeros(size);

/// Adds the gradient, and counts the updates of each parameter.
struct Add {
  static constexpr std::array state{"count"};
  void operator()(const drover::Update<double>& update) const {
    for (std::size_t i = 0; i < update.gradient.size(); ++i) {
      update.parameters[i] += update.gradient[i];
      ++update.state[0][i];
    }
  }
};

/// Group `g` adds 1000^g times a parameter's position from 1, so each parameter tells whose steps it holds.
Numbers sum_of(const Steps& steps) {
  Numbers sum(size);
  for (std::size_t group = 0; group < steps.size(); ++group) {
    for (std::size_t i = 0; i < size; ++i)
      sum[i] += static_cast<double>(steps[group] * (i + 1)) * std::pow(1000, group);
  }
  return sum;
}

void count_to(Trainer& trainer, int steps) {
  Steps one(trainer.member().group() + 1);
  one.back() = 1;
  while (trainer.step() < steps) {
    trainer.record("step", static_cast<double>(trainer.step()) / 2);
    trainer.push(sum_of(one));
  }
}

Checkpoint count(Pool& pool, const Topology& topology, int steps, const TrainOptions& options = {}) {
  return drover::train(pool, topology, options, zeros, Add{}, count_to, steps).get();
}

TEST(Members, EachKnowsItsPlaceAndEveryEndpoint) {
  for (const Topology& topology : {Topology{}, Topology{{2, 2, 2}, {1, 3, 3}, false}, sandblaster}) {
    const int ranks = drover::run({.threads = 1}, [](Pool& pool) { return pool.workers(); });
    if (drover::launched() && ranks < topology.processes()) continue;
    const auto driver = [&](Pool& pool) {
      const auto seen = drover::deploy(pool, topology, [](const drover::Member& me) {
        const drover::WorkerInfo& worker = this_task::worker();
        EXPECT_EQ(me.endpoint(me.process()), (drover::Endpoint{worker.host, worker.rank, getpid()}));
        EXPECT_EQ(worker.rank, drover::launched() ? me.process() : 0);
        EXPECT_THAT(error_of([&] { return me.endpoint(9); }), HasSubstr("no process 9"));
        const drover::Endpoint& last = me.endpoint(me.topology().processes() - 1);
        EXPECT_EQ(this_task::team().gather(getpid()).back(), last.pid);
        return this_task::team().gather(Topology::Place{me.role(), me.group(), me.id(), me.process()});
      });
      EXPECT_EQ(seen.get(), topology.places());
    };
    EXPECT_EQ(drover::run(topology, driver), 0);
  }
}

TEST(Members, ASurplusWorkerTakesOrdinaryTasksMeanwhile) {
  drive_on(3, [](Pool& pool) {
    Flags flags;
    const Flag started = flags.make();
    const Flag done = flags.make();
    const auto members = drover::deploy(
        pool, {},
        [](const drover::Member&, const Flag& mine, const Flag& other) {
          mine.raise();
          other.await();
        },
        started, done);
    started.await(2);
    const auto task = pool.submit([](const Flag& flag) { flag.raise(); }, done);
    members.get();
    EXPECT_GE(task.worker().id, 2);
  });
}

/// The gradient of a least-squares fit to rows `first` to `end` of a made-up table.
Numbers slope(std::span<const double> parameters, std::int64_t first, std::int64_t end) {
  Numbers gradient(size);
  for (std::int64_t row = first; row < end; ++row) {
    const auto cell = [&](std::size_t column) {
      return std::sin(static_cast<double>(row * 31 + column * column));
    };
    double error = -cell(size);
    for (std::size_t i = 0; i < size; ++i) error += parameters[i] * cell(i);
    for (std::size_t i = 0; i < size; ++i) gradient[i] += error * cell(i) / static_cast<double>(end - first);
  }
  return gradient;
}

/// Batches of 7 rows, which three workers cannot divide evenly.
void fit_rows(Trainer& trainer, int steps) {
  const int id = trainer.member().id();
  const int workers = trainer.member().topology().workers.size;
  while (trainer.step() < steps) {
    const std::int64_t first = 7 * trainer.step() + 7 * id / workers;
    const std::int64_t end = 7 * trainer.step() + 7 * (id + 1) / workers;
    trainer.push(slope(trainer.pull(), first, end), static_cast<double>(end - first));
  }
}

TEST(Training, AGroupsStepsEqualASerialRunOnTheCombinedBatch) {
  drive_on(6, [](Pool& pool) {
    Numbers by_sgd(size, 1), velocity(size), by_ada(size, 1), squares(size);
    for (int step = 0; step < 10; ++step) {
      const Numbers sgd = slope(by_sgd, 7 * step, 7 * step + 7);
      const Numbers ada = slope(by_ada, 7 * step, 7 * step + 7);
      for (std::size_t i = 0; i < size; ++i) {
        velocity[i] = 0.9 * velocity[i] + sgd[i];
        by_sgd[i] -= 0.05 * velocity[i];
        squares[i] += ada[i] * ada[i];
        by_ada[i] -= 0.1 * ada[i] / (std::sqrt(squares[i]) + 1e-8);
      }
    }
    const auto sgd =
        drover::train(pool, sandblaster, {}, Numbers(size, 1), drover::Sgd{0.05, 0.9}, fit_rows, 10);
    const auto ada =
        drover::train(pool, all_reduce, {}, Numbers(size, 1), drover::AdaGrad{0.1}, fit_rows, 10);
    EXPECT_THAT(sgd.get().parameters, Pointwise(DoubleNear(1e-12), by_sgd));
    EXPECT_THAT(sgd.get().state.at("velocity"), Pointwise(DoubleNear(1e-12), velocity));
    EXPECT_THAT(ada.get().parameters, Pointwise(DoubleNear(1e-12), by_ada));
  });
}

TEST(Training, NoUpdateIsLostOrCountedTwiceInAnyLayout) {
  drive_on(16, [](Pool& pool) {
    for (Topology topology : {sandblaster, all_reduce, downpour, hogwild, packed, co_located}) {
      for (const int sync_every : {1, 4}) {
        if (sync_every > 1 && topology.servers.groups == 1) continue;
        topology.sync_every = sync_every;
        const Checkpoint result = count(pool, topology, 10);
        EXPECT_EQ(result.steps, Steps(topology.workers.groups, 10)) << topology;
        EXPECT_EQ(result.parameters, sum_of(result.steps)) << topology;
      }
    }
  });
}

TEST(Training, AReplicaTakesInTheOthersChangesEverySoManyUpdates) {
  drive_on(4, [](Pool& pool) {
    const auto work = [](Trainer& trainer) {
      drover::Team& team = this_task::team();
      const bool first = trainer.member().group() == 0;
      const int other = trainer.member().topology().index_of(Role::worker, first ? 1 : 0, 0);
      if (first) {
        count_to(trainer, 7);
        EXPECT_TRUE(team.receive<bool>(other));
      } else {
        // This replica owns the last parameter, so changes to it arrive in threes. The first it has to ask
        // for.
        for (; trainer.pull().back() != 6 * size || trainer.pull().front() != 7; trainer.push(zeros)) {
          ASSERT_THAT(trainer.pull().back(), testing::AnyOf(0, 3 * size, 6 * size));
        }
        team.send(other, true);
        // What is left over comes when the group has gone.
        while (!std::ranges::equal(trainer.pull(), sum_of({7}))) trainer.push(zeros);
      }
    };
    Topology topology = two_replicas;
    topology.sync_every = 3;
    EXPECT_EQ(drover::train(pool, topology, {}, zeros, Add{}, work).get().parameters, sum_of({7}));
  });
}

TEST(Training, AGroupLeadsByTheBoundAndNoFurther) {
  drive_on(4, [](Pool& pool) {
    const auto work = [](Trainer& trainer, const Flag& slow_steps) {
      drover::Team& team = this_task::team();
      const bool fast = trainer.member().group() == 0;
      const int other = trainer.member().topology().index_of(Role::worker, fast ? 1 : 0, 0);
      while (trainer.step() < (fast ? 20 : 6)) {
        static_cast<void>(trainer.pull());
        if (fast) {
          // Once the slow group has finished, it holds nobody back.
          EXPECT_GE(std::int64_t(slow_steps.count()), std::min<std::int64_t>(trainer.step() - 2, 6));
          team.send(other, trainer.step());
        } else {
          while (team.receive<std::int64_t>(other) < trainer.step() + 2) {
          }
          slow_steps.raise();
        }
        trainer.push(zeros);
      }
    };
    Flags flags;
    for (const Topology& topology : {two_groups, two_replicas}) {
      const auto result = drover::train(pool, topology, {.max_lead = 2}, zeros, Add{}, work, flags.make());
      EXPECT_EQ(result.get().steps, (Steps{20, 6}));
    }
  });
}

TEST(Training, WithoutABoundAStalledGroupHoldsBackNeitherStepsNorCheckpoints) {
  drive_on(4, [](Pool& pool) {
    const auto work = [](Trainer& trainer) {
      const std::filesystem::path file = trainer.member().topology().checkpoint_folder() / "latest.ckpt";
      while (trainer.member().group() == 1 && !(exists(file) && Checkpoint::load(file).steps[0] >= 10)) {
        std::this_thread::sleep_for(1ms);
      }
      count_to(trainer, 20);
    };
    const Flags folder;
    const auto result = drover::train(pool, with_workspace(two_replicas, folder), {.checkpoint_every = 10},
                                      zeros, Add{}, work);
    EXPECT_EQ(result.get().parameters, sum_of({20, 20}));
  });
}

TEST(Training, AWorkerThatHasReturnedNoLongerCountsInItsGroup) {
  drive_on(6, [](Pool& pool) {
    const auto work = [](drover::Trainer<float>& trainer) {
      const int id = trainer.member().id();
      while (trainer.step() < id) trainer.push(std::vector<float>(2, id == 1 ? 10 : 20));
    };
    const auto subtract = [](const drover::Update<float>& update) {
      for (std::size_t i = 0; i < update.gradient.size(); ++i) {
        update.parameters[i] -= update.gradient[i] * static_cast<float>(update.first + i + 1);
      }
    };
    // There are also more servers than parameters.
    EXPECT_THAT(drover::train(pool, all_reduce, {}, std::vector<float>(2), subtract, work).get().parameters,
                ElementsAre(-35, -70));
  });
}

TEST(Training, GroupsInOneProcessUseOneCopyUnlessToldNotTo) {
  for (const bool share : {true, false}) {
    const Topology topology{.workers = {2, 2, 4}, .share_memory = share};
    const auto work = [](Trainer& trainer, std::size_t copies) {
      drover::Team& team = this_task::team();
      while (trainer.step() < 3) {
        const auto address = reinterpret_cast<std::uintptr_t>(trainer.pull().data());
        EXPECT_EQ(trainer.pull()[0], 2 * trainer.step());
        std::set<std::uintptr_t> addresses;
        for (int to = 0; to < 4; ++to) team.send(to, address);
        for (int from = 0; from < 4; ++from) addresses.insert(team.receive<std::uintptr_t>(from));
        EXPECT_EQ(addresses.size(), copies);
        trainer.push(Numbers(size, 1));
      }
    };
    const auto driver = [&](Pool& pool) {
      drover::train(pool, topology, {.max_lead = 0}, zeros, Add{}, work, std::size_t(share ? 1 : 4)).get();
    };
    EXPECT_EQ(drover::run(topology, driver), 0);
  }
}

TEST(Training, AMemberThatThrowsEndsItWithItsError) {
  drive_on(6, [](Pool& pool) {
    const auto work = [](Trainer& trainer, int mistake) {
      for (;; trainer.push(zeros)) {
        if (trainer.member().process() != 3 || trainer.step() < 2) continue;
        if (mistake == 0) throw std::runtime_error("out of data");
        if (mistake == 1) trainer.push(Numbers(3));
        if (mistake == 2) trainer.push(zeros, 0);
        if (mistake == 3) trainer.record("=1+1", 0);
      }
    };
    int mistake = 0;
    for (const char* cause :
         {"out of data", "3 numbers for 11 parameters", "the weight 0", "cannot be called \"=1+1\""}) {
      EXPECT_THAT(drover::train(pool, downpour, {}, zeros, Add{}, work, mistake++).error().what(),
                  HasSubstr(cause));
    }
    const auto updater = [](const drover::Update<double>& update) {
      if (update.first > 0 && update.step == 2) throw std::runtime_error("no rate left");
    };
    EXPECT_THAT(drover::train(pool, downpour, {}, zeros, updater, work, -1).error().what(),
                HasSubstr("no rate left"));
    EXPECT_EQ(count(pool, downpour, 1).parameters, sum_of({1, 1}));
  });
}

TEST(Training, WhatCannotWorkIsRefusedAtTheCall) {
  drive(two_or_more, [](Pool& pool) {
    EXPECT_THAT(error_of([&] { count(pool, {}, 1, {.max_lead = -1}); }), HasSubstr("max_lead is -1"));
    EXPECT_THAT(error_of([&] { count(pool, {}, 1, {.checkpoint_every = 0}); }),
                HasSubstr("checkpoint_every is 0"));
    EXPECT_THAT(error_of([&] {
                  count(pool, {.workers = {1, 3, 2}}, 1);
                }),
                HasSubstr("workers.per_process is 2"));
    EXPECT_THAT(error_of([&] { count(pool, {.workers = {.size = 99}}, 1); }), HasSubstr("has 100 members"));
    EXPECT_THAT(error_of([&] { drover::train(pool, {}, {}, Numbers(), Add{}, count_to, 1); }),
                HasSubstr("no parameters"));
  });
}

TEST(Checkpoints, EachHoldsWholeStepsOnceAndAFailedTrainingGoesOnFromTheLast) {
  drive_on(8, [](Pool& pool) {
    const auto work = [](Trainer& trainer) {
      const std::filesystem::path file = trainer.member().topology().checkpoint_folder() / "latest.ckpt";
      for (int step = 1; step < 900; ++step) {
        count_to(trainer, step);
        if (!exists(file)) continue;
        const Checkpoint saved = Checkpoint::load(file);
        EXPECT_EQ(saved.parameters, sum_of(saved.steps));
        if (std::ranges::min(saved.steps) >= 8) break;
      }
      throw std::runtime_error("the plug was pulled");
    };
    const Flags folder;
    Topology topology = with_workspace({{4, 1, 1}, {2, 2, 1}}, folder);
    topology.sync_every = 3;
    const TrainOptions options{.max_lead = 3, .checkpoint_every = 5};
    EXPECT_THAT(drover::train(pool, topology, options, zeros, Add{}, work).error().what(),
                HasSubstr("the plug"));

    const int end = static_cast<int>(std::ranges::max(
                        Checkpoint::load(topology.checkpoint_folder() / "latest.ckpt").steps)) +
                    3;
    // The initial values are not used.
    const auto result = drover::train(pool, topology, {}, Numbers(size, 0.5), Add{}, count_to, end);
    EXPECT_EQ(result.get().parameters, sum_of(Steps(4, end)));
    std::ifstream curves(topology.visualization_folder() / "curves.csv");
    std::vector<std::string> rows{std::istream_iterator<std::string>(curves), {}};
    EXPECT_EQ(rows.size(), 1 + 4 * end);
    EXPECT_EQ(std::set(rows.begin(), rows.end()).size(), rows.size());
  });
}

TEST(Checkpoints, ATrainingGoesOnUnderAnotherTopology) {
  drive_on(6, [](Pool& pool) {
    const auto fit = [&](const Topology& topology, int steps) {
      return drover::train(pool, topology, {}, zeros, drover::Sgd{0.05, 0.9}, fit_rows, steps).get();
    };
    const Flags folder;
    const Checkpoint half = fit(with_workspace(all_reduce, folder), 4);
    EXPECT_EQ(Checkpoint::load(folder.folder() / "checkpoint/latest.ckpt"), half);
    const Checkpoint whole = fit(with_workspace({.servers = {.size = 2}}, folder), 8);
    EXPECT_THAT(whole.parameters, Pointwise(DoubleNear(1e-12), fit({}, 8).parameters));

    // Other groups share the steps between them.
    const Checkpoint dealt = fit(with_workspace(hogwild, folder), 0);
    EXPECT_EQ(dealt, (Checkpoint{whole.parameters, whole.state, {3, 3, 2}}));
  });
}

TEST(Checkpoints, OneOfAnotherTrainingIsRefusedAndKeptUnlessToldNotToResume) {
  drive(two_or_more, [](Pool& pool) {
    const Flags folder;
    const Topology topology = with_workspace({}, folder);
    const Checkpoint saved = count(pool, topology, 2);
    EXPECT_THAT(saved.state.at("count"), Each(2));
    const std::string curves = "curve,group,worker,step,value\nstep,0,0,0,0\n";
    EXPECT_EQ(text_of(folder.folder() / "visualization/curves.csv"), curves + "step,0,0,1,0.5\n");

    EXPECT_THAT(drover::train(pool, topology, {}, Numbers(5), Add{}, count_to, 3).error().what(),
                AllOf(HasSubstr("has 11 parameters"), HasSubstr("this training has 5")));
    EXPECT_THAT(drover::train(pool, topology, {}, zeros, drover::Sgd{}, fit_rows, 3).error().what(),
                AllOf(HasSubstr("[count]"), HasSubstr("[velocity]")));
    const auto diverge = [](Trainer& trainer) { trainer.push(Numbers(size, INFINITY)); };
    EXPECT_THAT(drover::train(pool, topology, {}, zeros, Add{}, diverge).error().what(),
                HasSubstr("diverged"));
    EXPECT_EQ(Checkpoint::load(topology.checkpoint_folder() / "latest.ckpt"), saved);

    EXPECT_EQ(count(pool, topology, 1, {.resume = false}).parameters, sum_of({1}));
    EXPECT_EQ(text_of(folder.folder() / "visualization/curves.csv"), curves);
  });
}

}  // namespace farm::training
