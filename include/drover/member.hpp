#pragma once

// Starts the processes and the members of a topology.

#include <drover/run.hpp>
#include <drover/topology.hpp>

#include <optional>
#include <string>
#include <vector>

namespace drover {

/// Where a process is. Without a launcher, all processes of a topology are the same one.
struct Endpoint {
  std::string host;
  int rank = 0;
  int pid = 0;

  friend bool operator==(const Endpoint&, const Endpoint&) = default;
};

/// A running worker or server of a topology, as it sees itself.
class Member {
 public:
  [[nodiscard]] Role role() const noexcept { return place_.role; }
  [[nodiscard]] int group() const noexcept { return place_.group; }
  /// Its number within its group.
  [[nodiscard]] int id() const noexcept { return place_.id; }
  [[nodiscard]] int process() const noexcept { return place_.process; }
  [[nodiscard]] const Topology& topology() const noexcept { return topology_; }
  /// Where any process of the topology is.
  [[nodiscard]] const Endpoint& endpoint(int process) const;

 private:
  friend detail::Access;
  Member(Topology topology, Topology::Place place, std::vector<Endpoint> endpoints)
      : topology_(std::move(topology)), place_(place), endpoints_(std::move(endpoints)) {}

  Topology topology_;
  Topology::Place place_;
  std::vector<Endpoint> endpoints_;
};

namespace detail {

Config config_for(const Topology& topology, Config config);
void check_launch(const Topology& topology, const Pool& pool);
TaskOptions options_for(const Topology& topology, const Pool& pool);
/// Collective over the task's team. Gives nothing to a worker that the topology does not need.
std::optional<drover::Member> join_topology(const Topology& topology);

template <class F>
struct MemberTask {
  Topology topology;
  Callable<F> function;

  template <class... Args>
  auto operator()(Args&&... args) const
      -> std::remove_cvref_t<std::invoke_result_t<const F&, const drover::Member&, Args...>> {
    const std::optional<drover::Member> member = join_topology(topology);
    if (member) return function(*member, std::forward<Args>(args)...);
    return decltype((*this)(std::forward<Args>(args)...))();
  }
};

}  // namespace detail

/// As `run(config, driver)`, with a worker of the pool for each member, in the member's process. It fails if
/// there are too few ranks. Surplus ranks take ordinary tasks. Without a launcher, all members are threads.
// Both are templates of the topology so that `run({}, driver)` still means a `Config`.
template <std::same_as<Topology> T, Driver F>
[[nodiscard]] int run(const T& topology, const Config& config, F&& driver) {
  return drover::run(detail::config_for(topology, config), [&](Pool& pool) {
    detail::check_launch(topology, pool);
    return driver(pool);
  });
}

template <std::same_as<Topology> T, Driver F>
[[nodiscard]] int run(const T& topology, F&& driver) {
  return drover::run(topology, Config{}, driver);
}

/// Starts `function(member, args...)` on all members as one team, once every worker of the pool is free.
/// Member `i` of `topology.places()` runs on worker `i`. The future holds the first member's result, which
/// must be void or have a default constructor.
template <class F, class... Args>
auto deploy(Pool& pool, const Topology& topology, F function, const Args&... args) {
  return pool.submit(detail::options_for(topology, pool),
                     detail::MemberTask<F>{topology, Callable<F>(std::move(function))}, args...);
}

}  // namespace drover
