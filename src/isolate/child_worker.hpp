#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "isolate/child.hpp"
#include "isolate/fork_helper.hpp"
#include "isolate/link.hpp"
#include "runtime/node.hpp"

namespace drover::detail {

/// Stands in for a worker that lives in a child process. It passes messages both ways, kills the child
/// when a task must stop, and tells the root what was running when a child died.
class ChildWorker final : public Service {
 public:
  ChildWorker(Node& node, int slot, WorkerSetup placement, std::shared_ptr<const ForkHelper> helper);
  ~ChildWorker() override;

  void receive(Message& message) override;
  Nanos tick(Nanos time) override;
  void released(std::uint64_t value) override;
  void lost(int process) override;

 private:
  struct Child {
    explicit Child(ChildProcess started) : process(std::move(started)), link(std::move(process.socket)) {}

    ChildProcess process;
    Link link;
    std::set<std::uint64_t> values;  ///< Those that it has fetched.
    scheduler::AttemptId killed_for = scheduler::no_attempt;
  };

  void supervise();
  void pass_on(Message&& message);
  void await_transfers();

  // These need the node's lock.
  void start_child();
  void report_crash(const std::string& how);

  Node& node_;
  ChildSetup setup_;
  std::shared_ptr<const ForkHelper> helper_;
  Descriptor memory_;
  std::unique_ptr<Trail, UnmapTrail> trail_;

  // Guarded by the node's lock. Only the supervising thread replaces the child.
  std::unique_ptr<Child> child_;
  /// The root has not yet heard of a crash, so its orders are for the dead child.
  bool awaits_reset_ = false;
  /// From members of a team on other ranks, which may overtake the root's word that it has heard.
  std::vector<Message> early_;
  bool closing_ = false;
  int stillborn_ = 0;  ///< Children in a row that died without a task and without a word.
  std::map<scheduler::AttemptId, Nanos> stops_;  ///< When each was asked to stop.
  std::multiset<int> asked_;  ///< The owner's process, for each unanswered request to an array.

  Bell answered_;
  Bell closed_;
  std::optional<Thread> thread_;
};

}  // namespace drover::detail
