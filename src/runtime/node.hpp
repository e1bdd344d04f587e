#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/port.hpp"
#include "runtime/roster.hpp"
#include "runtime/service.hpp"
#include "runtime/sync.hpp"
#include "runtime/thread.hpp"
#include "transport/network.hpp"

namespace drover::detail {

class Root;

/// Prints "drover: text" on standard error, as one write.
void report(std::string_view text) noexcept;

/// A child process's way to its parent.
class Uplink {
 public:
  virtual ~Uplink() = default;
  virtual void send(Message&& message) = 0;
  /// Waits for the bytes of a value, which the parent may not have.
  virtual std::optional<Bytes> fetch(std::uint64_t value) = 0;
};

/// One process's part of a pool: it routes messages between the network, the services and the workers.
///
/// One lock guards the network and all services, and whoever holds it does the routing. A thread that
/// waits polls for itself, so a message needs no hand-over between threads. The service thread steps in
/// while all the others compute.
class Node {
 public:
  /// `network` is null for a pool of threads. `cores` is how many this process may use.
  Node(Roster roster, std::unique_ptr<Network> network, int cores);
  /// For a child process, which has the one worker at `address`.
  Node(Roster roster, Address address, Uplink& uplink);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  // Assembly, before `start`. Services settle in the order in which they were added.
  template <class S>
  S& add_service(Channel channel, std::shared_ptr<S> service) {
    by_channel_[static_cast<std::size_t>(channel)] = service.get();
    services_.push_back(service);
    return *service;
  }
  /// Workers are added in the order of their slots. Destroying one ends its thread.
  void add_worker(std::unique_ptr<Service> worker) { workers_.push_back(std::move(worker)); }
  void set_longest_nap(Nanos nap) noexcept { longest_nap_ = nap; }
  void start();
  /// Ends all threads. They must have no task left.
  void stop();

  /// The network is touched only while the node is online. Needs the lock.
  void set_online(bool online);

  [[nodiscard]] int process() const noexcept { return process_; }
  [[nodiscard]] const Roster& roster() const noexcept { return roster_; }
  [[nodiscard]] ValueTable& values() const noexcept { return *values_; }
  [[nodiscard]] Network* network() const noexcept { return network_.get(); }
  /// Null unless this is a child process.
  [[nodiscard]] Uplink* uplink() const noexcept { return uplink_; }
  /// Null if no service has the channel.
  [[nodiscard]] Service* service(Channel channel) const noexcept {
    return by_channel_[static_cast<std::size_t>(channel) % channel_count];
  }
  /// Null in other processes than the root.
  [[nodiscard]] Root* root() const noexcept;
  /// The port of the calling thread: its worker's, or else the driver's.
  [[nodiscard]] Port& port();
  /// Whether this process may have to pass values on to others.
  [[nodiscard]] bool sends_values() const noexcept {
    return process_ == 0 && uplink_ == nullptr && roster_.processes().size() > 1;
  }

  /// Whether a process has died. Every port's wait is woken when one does.
  [[nodiscard]] bool is_lost(int process) const noexcept { return lost_[process].load(); }

  [[nodiscard]] Lock lock() { return Lock(mutex_); }

  // These need the lock.

  /// Passes a message on. One for a service of this process waits until `settle`.
  void send(Message&& message);
  /// In a child process: takes a message from the parent.
  void accept(Message&& message);
  /// Gives the services their messages, and lets them act.
  void settle();
  /// Takes in what the network has, and settles.
  void pump() {
    ++pumps_;
    take_in(longest_burst);
    settle();
  }
  /// What the services and the driver of this process have sent to workers and other processes, and got.
  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }
  [[nodiscard]] std::uint64_t bytes_received() const noexcept { return bytes_received_; }
  /// Whether a message waits for a service of this process.
  [[nodiscard]] bool has_mail() const noexcept { return !for_services_.empty(); }
  void announce_release(std::uint64_t value);
  /// Tells the services and the ports, once, that a process has died.
  void announce_loss(int process);

  // These do not.

  /// Sends a message and settles.
  void post(Message&& message);
  /// Tells the root that no task which is running in this process may run again.
  void forbid_repeats();
  /// Asks the service thread to look in soon.
  void attend() noexcept;
  /// Polls and sleeps until `bell` rings, which gives true, or the clock reaches `deadline`.
  bool idle(Bell& bell, Nanos deadline);
  /// Waits until `done` holds, which is checked whenever `bell` rings. False if `deadline` comes first.
  bool wait(Bell& bell, Condition done, Nanos deadline = never);
  /// Workers count themselves in and out, so that waiters do not spin on cores that are needed.
  void count_busy(int change) noexcept { busy_.fetch_add(change, std::memory_order_relaxed); }

  [[nodiscard]] bool has_spare_core() const noexcept {
    return busy_.load(std::memory_order_relaxed) < cores_;
  }

  /// Tells the services that a run is over.
  void end_run();

  /// Prints the reason and ends every process of the job.
  [[noreturn]] void abort(std::string_view reason, int status = 1) noexcept;

 private:
  /// A bound, so that a flood of messages cannot keep the services from answering any.
  static constexpr int longest_burst = 64;

  /// Returns whether anything came. The caller settles.
  bool take_in(int most);
  void route(Message&& message);
  void deliver_mail();
  [[nodiscard]] bool can_poll() const { return network_ && online_ && network_->usable_here(); }
  /// Takes in at most so many messages. Returns whether the network is moving something.
  bool poll(Nanos time, int most = longest_burst);
  void spin(Bell& bell, Nanos deadline);
  void sleep(Bell& bell, Nanos deadline, Nanos since);
  /// How long a sleeper naps at least when all cores are busy, given that of its last nap.
  [[nodiscard]] Nanos crowded_nap(Nanos last, bool others_polled) const noexcept;
  void serve();
  Nanos tick(Nanos time);

  Roster roster_;
  std::unique_ptr<Network> network_;
  Uplink* uplink_ = nullptr;
  int first_slot_ = 0;
  int process_;
  int cores_;
  Nanos longest_nap_ = default_longest_nap;
  std::shared_ptr<ValueTable> values_;

  Mutex mutex_;
  std::array<Service*, channel_count> by_channel_{};
  std::vector<std::shared_ptr<Service>> services_;
  std::vector<std::unique_ptr<Service>> workers_;
  Port driver_port_;
  std::deque<Message> for_services_;
  std::vector<Message> unsent_;
  std::vector<Bell*> sleepers_;  ///< The first polls for all; the others sleep until they are rung.
  bool stopping_ = false;
  std::uint64_t traffic_ = 0;  ///< Messages routed so far.
  std::uint64_t traffic_at_tick_ = 0;
  std::uint64_t pumps_ = 0;
  std::uint64_t bytes_sent_ = 0;
  std::uint64_t bytes_received_ = 0;
  std::uint64_t requests_ = 0;  ///< Messages from the network for other services than the runtime's own.

  std::vector<std::atomic<bool>> lost_;
  std::atomic<bool> online_ = false;
  std::atomic<int> busy_ = 0;
  std::atomic<int> spinning_ = 0;
  std::atomic<Nanos> last_arrival_{Nanos(0)};
  std::atomic<Nanos> transfer_until_{Nanos(0)};  ///< Polling goes on without a pause until then.
  Nanos last_served_{0};                         ///< When the service thread last found a request itself.
  std::size_t bytes_in_flight_ = 0;

  Bell service_bell_;
  std::atomic<bool> service_dozes_ = false;
  std::optional<Thread> service_thread_;
};

}  // namespace drover::detail
