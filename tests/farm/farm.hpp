#pragma once

// What the farm tests share. Every rank runs each test, and only the root runs its driver.

#include <drover/drover.hpp>

#include <gmock/gmock.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <ranges>
#include <string>
#include <thread>
#include <vector>

#include "support/scratch.hpp"

namespace farm {

using drover::Config;
using drover::Failure;
using drover::Future;
using drover::Pool;
using drover::TaskError;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using namespace std::chrono_literals;
namespace this_task = drover::this_task;

/// Runs a driver, and expects status 0 on every rank.
inline void drive(const Config& config, void (*driver)(Pool&)) { EXPECT_EQ(drover::run(config, driver), 0); }
inline void drive(void (*driver)(Pool&)) { drive({}, driver); }

/// At least two workers, under any launcher.
inline const Config two_or_more{.threads = 2};
inline const Config isolated{.threads = 2, .isolate = true};

/// The message of the `drover::Error` that `action` throws.
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const drover::Error& error) {
    return error.what();
  }
  return "no error";
}

inline auto numbers(long count) { return std::views::iota(0L, count); }

/// A task that runs until it is cancelled or times out.
inline int until_stopped() {
  while (!this_task::stop_requested()) std::this_thread::sleep_for(1ms);
  return -1;
}

/// A counter in a file, which the driver and tasks on any rank can raise and wait for.
struct Flag {
  std::filesystem::path path;

  void raise() const { std::ofstream(path, std::ios::app) << 'x'; }
  [[nodiscard]] std::size_t count() const { return std::filesystem::file_size(path); }
  void await(std::size_t times = 1) const {
    while (count() < times) std::this_thread::sleep_for(1ms);
  }
};

/// Makes flags, and removes their files.
class Flags {
 public:
  Flag make() {
    Flag flag{folder() / std::to_string(++count_)};
    std::ofstream(flag.path).flush();
    return flag;
  }
  [[nodiscard]] const std::filesystem::path& folder() const { return scratch_.path(); }

 private:
  support::Scratch scratch_;
  int count_ = 0;
};

/// Keeps every worker busy until `release` is raised.
inline std::vector<Future<void>> occupy(Pool& pool, const Flag& release) {
  std::vector<Future<void>> blockers;
  blockers.reserve(pool.workers());
  for (int id = 0; id < pool.workers(); ++id) {
    blockers.push_back(pool.submit(
        {.worker = id}, [](const Flag& flag) { flag.await(); }, release));
  }
  return blockers;
}

}  // namespace farm
