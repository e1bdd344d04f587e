#pragma once

#include <mpi.h>

#include <cstddef>
#include <deque>
#include <list>
#include <map>
#include <thread>

#include "transport/network.hpp"

namespace drover::detail {

/// Throws an `Error` that names the call if `code` is not `MPI_SUCCESS`.
void check_mpi(int code, const char* call);

/// Waits for a request without keeping a core busy, which MPI's own waits do.
void await_request(MPI_Request& request, const char* call);

/// Sizes at which the network changes its way. Tests shrink them.
struct MpiLimits {
  std::size_t envelope = std::size_t{64} << 10U;  ///< The largest message that needs no warning ahead.
  std::size_t part = std::size_t{1} << 30U;       ///< Payloads are split to this, as MPI's counts are `int`.
};

/// A network on a duplicate of a communicator.
///
/// A receive for the next envelope is always posted. An envelope lists the sizes of its payloads, which
/// follow under another tag, straight into their final buffers.
class MpiNetwork final : public Network {
 public:
  /// Collective.
  explicit MpiNetwork(MPI_Comm comm, MpiLimits limits = {});
  MpiNetwork(const MpiNetwork&) = delete;
  MpiNetwork& operator=(const MpiNetwork&) = delete;
  /// Call `drain` first.
  ~MpiNetwork() override;

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] bool usable_here() const override {
    return multiple_ || std::this_thread::get_id() == owner_;
  }
  [[nodiscard]] bool shared_by_threads() const override { return multiple_; }
  void send(Message&& message) override;
  std::optional<Message> receive() override;
  [[nodiscard]] std::size_t bytes_in_flight() const override { return bytes_in_flight_; }
  std::vector<Bytes> exchange(const Bytes& mine) override;
  void drain() override;
  [[noreturn]] void abort(int status) override;

  /// For services that need MPI itself. Tags 0 to 15 are the network's.
  [[nodiscard]] MPI_Comm comm() const { return comm_; }

 private:
  /// Requests that complete together.
  struct Transfer {
    std::vector<MPI_Request> requests;
    std::size_t bytes = 0;
  };
  struct Outgoing : Transfer {
    Message message;
  };
  struct Incoming : Transfer {
    explicit Incoming(Arrival&& started) : arrival(std::move(started)) {}
    Arrival arrival;
  };

  void post(Message&& message);
  void progress();
  void accept(int source, std::span<const std::byte> envelope);
  bool complete(Transfer& transfer);
  void signal(int peer, bool acknowledged);
  template <class Condition>
  void poll_until(Condition done);

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  bool multiple_ = false;
  std::thread::id owner_ = std::this_thread::get_id();
  MpiLimits limits_;

  Buffer envelope_;
  MPI_Request envelope_request_ = MPI_REQUEST_NULL;
  bool envelope_posted_ = false;
  std::map<int, std::deque<Incoming>> incoming_;  ///< By source, whose later messages wait their turn.
  std::deque<Message> arrived_;
  std::vector<Message> deferred_;
  std::list<Outgoing> outgoing_;
  std::size_t bytes_in_flight_ = 0;

  std::vector<bool> sent_to_;
  int drain_signals_ = 0;
};

}  // namespace drover::detail
