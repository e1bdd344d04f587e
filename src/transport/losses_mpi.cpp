// Ranks that die. A job outlives them only under Open MPI's User-Level Fault Mitigation, ULFM.

#include <drover/error.hpp>

#include <numeric>
#include <utility>

#include "transport/network_mpi.hpp"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

namespace drover::detail {

#ifdef OMPI_HAVE_MPIX_COMM_ACK_FAILED

namespace {

bool tells_of_death(int code) {
  int kind = MPI_SUCCESS;
  MPI_Error_class(code, &kind);
  return kind == MPIX_ERR_PROC_FAILED || kind == MPIX_ERR_PROC_FAILED_PENDING;
}

/// The ranks of `comm` that this process knows to have died.
std::vector<int> dead_ranks(MPI_Comm comm) {
  MPI_Group dead = MPI_GROUP_NULL;
  check_mpi(MPIX_Comm_get_failed(comm, &dead), "MPIX_Comm_get_failed");
  int count = 0;
  MPI_Group_size(dead, &count);
  std::vector<int> ranks(count);
  if (count > 0) {
    std::vector<int> places(count);
    std::iota(places.begin(), places.end(), 0);
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Comm_group(comm, &all);
    MPI_Group_translate_ranks(dead, count, places.data(), all, ranks.data());
    MPI_Group_free(&all);
  }
  MPI_Group_free(&dead);
  return ranks;
}

}  // namespace

bool MpiNetwork::losses_are_survivable() {
  int* enabled = nullptr;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, static_cast<void*>(&enabled), &found);
  return found != 0 && *enabled != 0;
}

// An agreement is the one collective whose outcome is the same on all ranks, whoever has died.
void MpiNetwork::refuse_dead_ranks(MPI_Comm comm) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_errhandler(comm, &handler);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  int whole = dead_ranks(comm).empty() ? 1 : 0;
  MPI_Request request = MPI_REQUEST_NULL;
  int code = MPIX_Comm_iagree(comm, &whole, &request);
  if (code == MPI_SUCCESS) code = outcome_of(request);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  if (whole == 0 || tells_of_death(code)) {
    throw Error(
        "a pool cannot start, because a rank has been lost. Do all the work in one run, or in the runs of "
        "one mpi::Session, which go on with the ranks that are left.");
  }
  check_mpi(code, "MPIX_Comm_iagree");
}

/// Returns all dead ranks. Until they are acknowledged, every probe for any source fails.
std::vector<int> MpiNetwork::acknowledge_losses() {
  std::vector<int> dead = dead_ranks(comm_);
  int acknowledged = 0;
  check_mpi(MPIX_Comm_ack_failed(comm_, static_cast<int>(dead.size()), &acknowledged),
            "MPIX_Comm_ack_failed");
  return dead;
}

#else

namespace {
bool tells_of_death(int /*code*/) { return false; }
}  // namespace

bool MpiNetwork::losses_are_survivable() { return false; }
void MpiNetwork::refuse_dead_ranks(MPI_Comm /*comm*/) {}
std::vector<int> MpiNetwork::acknowledge_losses() { return {}; }

#endif

bool MpiNetwork::went_well(int code, const char* call) const {
  if (code == MPI_SUCCESS) return true;
  if (!survives_losses_ || !tells_of_death(code)) check_mpi(code, call);
  return false;
}

void MpiNetwork::watch_for_losses(int code) {
  // Now and then without an error too: a death that MPI records while another is being acknowledged need not
  // raise one.
  constexpr Nanos period = 500ms;
  const Nanos time = now();
  if (went_well(code, "MPI_Improbe") && time < next_watch_) return;
  next_watch_ = time + period;
  for (const int peer : acknowledge_losses()) mark_lost(peer);
}

void MpiNetwork::mark_lost(int peer) {
  if (lost_[peer]) return;
  lost_[peer] = true;
  untold_losses_.push_back(peer);
  has_new_wreckage_ = true;
}

void MpiNetwork::clear_wreckage() {
  has_new_wreckage_ = false;
  if (envelope_posted_ && lost_[envelope_source_]) {
    envelope_posted_ = false;
    wreckage_.envelopes.push_back(std::exchange(envelope_, {}));
    envelope_.extend(limits_.envelope);
  }
  for (const int peer : untold_losses_) {
    auto entry = incoming_.extract(peer);
    if (!entry) continue;
    for (const Incoming& in : entry.mapped()) bytes_in_flight_ -= in.bytes;
    wreckage_.incoming.push_back(std::move(entry.mapped()));
  }
  for (auto next = outgoing_.begin(); next != outgoing_.end();) {
    const auto out = next++;
    if (!lost_[out->peer]) continue;
    bytes_in_flight_ -= out->bytes;
    wreckage_.outgoing.splice(wreckage_.outgoing.end(), outgoing_, out);
  }
}

std::optional<int> MpiNetwork::take_loss() {
  if (untold_losses_.empty()) return std::nullopt;
  const int peer = untold_losses_.front();
  untold_losses_.pop_front();
  return peer;
}

}  // namespace drover::detail
