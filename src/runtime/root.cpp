// Records in, instructions out.

#include "runtime/root.hpp"

#include <fmt/core.h>

#include "runtime/flow.hpp"
#include "wire/registry.hpp"

namespace drover::detail {
namespace {

using scheduler::Ending;
using scheduler::Job;

std::vector<int> processes_of(const Roster& roster) {
  std::vector<int> processes;
  processes.reserve(roster.workers().size());
  for (const WorkerInfo& worker : roster.workers()) processes.push_back(worker.rank);
  return processes;
}

std::shared_ptr<Fault> first_cause(const scheduler::Gate& gate) {
  const std::shared_ptr<Fault>& fault = gate.job != nullptr ? static_cast<const Task*>(gate.job)->fault()
                                                            : static_cast<const Signal&>(gate).fault;
  return fault->cause ? fault->cause : fault;
}

}  // namespace

Root::Root(Node& node, Schedule schedule, std::size_t max_pending, bool isolated)
    : node_(node),
      anchor_(std::make_shared<Anchor>(this)),
      max_pending_(max_pending),
      isolated_(isolated),
      functions_at_start_(entry_count()),
      scheduler_(*this, processes_of(node.roster()), schedule == Schedule::round_robin),
      posts_(node.roster().workers().size()) {
  counts_.workers.resize(posts_.size());
}

Root::~Root() {
  anchor_->host = nullptr;
  anchor_->kept = anchor_;
  if (anchor_->slab.close()) anchor_->kept = nullptr;
}

void Root::receive(Message& message) {
  if (chronicle_) chronicle_->begin_work();
  const int worker = roster().worker_at(message.from);
  for (MessageReader in(message); in.remaining() > 0;) {
    const auto record = in.get<Record>();
    read_record(record, in.get<std::uint64_t>(), worker, in);
  }
}

void Root::read_record(Record record, std::uint64_t id, int worker, MessageReader& in) {
  switch (record) {
    case Record::submit:
      return submit_nested(id, worker, in);
    case Record::release: {
      const bool seen = in.get<std::uint8_t>() != 0;
      const TaskRef released = nested_task(id);
      auto& task = static_cast<Task&>(*released.get());
      if (seen) look_at(*task.fault());
      if (task.cargo) task.cargo->submitter = -1;
      nested_.erase(id);
      return;
    }
    case Record::cancel:
    case Record::locate: {
      auto& task = static_cast<Task&>(*nested_task(id).get());
      if (task.ended()) return;
      task.cargo->locate = true;
      if (task.worker >= 0) notify(task, Record::located);
      if (record == Record::cancel) scheduler_.cancel(task);
      return;
    }
    case Record::keep:
      if (auto* work = static_cast<Work*>(scheduler_.job_of(id)); work != nullptr && work->ledger)
        work->ledger->has_handles = true;
      try {
        kept_ = read_handles(in, node_.values());
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): whoever decodes the result gets this error.
      }
      return;
    case Record::timing:
      timing_.start = in.get<Nanos>();
      timing_.waited = in.get<Nanos>();
      return;
    case Record::crashed:
      return read_crash(worker, in);
    case Record::resumed:
      return scheduler_.resumed(worker);
    case Record::returned:
      return scheduler_.returned(id);
    default:
      return read_attempt_record(record, id, worker, in);
  }
}

/// The records that say, among other things, that an attempt has started.
void Root::read_attempt_record(Record record, AttemptId id, int worker, MessageReader& in) {
  auto* work = static_cast<Work*>(scheduler_.job_of(id));
  if (work == nullptr) throw_garbled("it is about an attempt that does not exist");
  // What only member 0 of a team says for all, and what comes too late, is read and dropped.
  const bool counts = work->attempt == id && work->state != Job::State::ended;
  if (counts) work->on_start(*this, worker);
  switch (record) {
    case Record::done: {
      const Nanos elapsed = timing_.elapsed = in.get<Nanos>();
      const Blob result = in.blob();
      if (counts) work->on_result(result, std::move(kept_), node_.values());
      kept_.clear();
      note_end(*work, worker, &timing_, std::nullopt);
      timing_.waited = {};
      return scheduler_.finished(id, elapsed);
    }
    case Record::failed:
      timing_.elapsed = in.get<Nanos>();
      work->note({.text = fmt::format("threw {}", in.text()), .worker = worker});
      work->on_failure(0);
      note_end(*work, worker, &timing_, Failure::exception);
      timing_.waited = {};
      return scheduler_.failed(id);
    case Record::curtailed:
      work->curtailed = true;
      return;
    case Record::partial:
    case Record::trim: {
      auto* piece = dynamic_cast<Piece*>(work);
      if (piece == nullptr) throw_garbled("it treats a task as a map");
      if (record == Record::trim) return piece->keep_before(in.get<std::uint64_t>());
      const auto count = in.get<std::uint32_t>();
      return piece->on_partial(count, in.blob(), std::exchange(kept_, {}));
    }
    case Record::unrepeatable:
      return read_sum(*work, worker, in);
    case Record::effect: {
      const auto item = in.get<std::uint64_t>();
      if (work->ledger) work->ledger->charge(item);
      return;
    }
    case Record::started:
      scheduler_.started(id, now());
      return node_.attend();
    case Record::stalled:
      return scheduler_.stalled(id);
    case Record::waiting: {
      const auto waiting = in.get<Waiting>();
      Post& post = posts_[worker];
      // If news is on its way to the worker, it will say again whether it still waits.
      if (waiting.notices != post.notices) return;
      post.waits_in = id;
      post.awaited = waiting.awaited;
      return scheduler_.waiting(id, waiting.depth, waiting.timed != 0);
    }
    default:
      throw_garbled("the root got a record that is not for it");
  }
}

Message& Root::outbox(int worker) {
  Message& message = posts_[worker].outbox;
  if (message.body.empty()) unsent_.push_back(worker);
  return message;
}

void Root::send(const scheduler::Assignment& assignment) {
  auto& work = static_cast<Work&>(assignment.job);
  Order order;
  order.attempt = assignment.attempt;
  order.movable = work.pin == scheduler::no_worker;
  order.announce = work.rules && work.rules->timeout > Nanos(0);
  order.attempt_number = work.attempt_number;
  order.host = assignment.host;
  order.watched = work.ledger != nullptr;
  order.traced = chronicle_ != nullptr;
  if (chronicle_) {
    chronicle_->begin_work();
    chronicle_->sent(work);
  }
  if (work.attempt_number > 1 && assignment.attempt == work.attempt) ++counts_.retried;
  order.needs_consent = needs_consent(work, roster().workers()[assignment.worker].rank);
  work.curtailed = false;
  if (work.lineage) work.lineage->forget_attempt();
  if (work.ledger) work.ledger->debts.clear();
  if (!assignment.gang.empty()) {
    order.team_key = assignment.attempt == work.attempt ? ++teams_ : teams_;
    order.team = std::as_bytes(assignment.gang);
  }
  if (assignment.attempt == work.attempt) work.last_worker = assignment.worker;
  work.describe(order, node_.values(), roster().workers()[assignment.worker].rank);
  order.write(outbox(assignment.worker));
}

void Root::stop(scheduler::WorkerId worker, AttemptId attempt) {
  put_record(outbox(worker), Record::stop, attempt);
  if (!isolated_) return;
  Message for_parent{.to = roster().address_of(worker), .channel = Channel::control};
  for_parent.body.put(attempt);
  node_.send(std::move(for_parent));
}

void Root::notify(Task& task, Record record) {
  const int worker = task.cargo->submitter;
  if (worker < 0) return;
  Message& out = outbox(worker);
  put_record(out, record, task.id);
  out.body.put(task.worker.load());
  if (record == Record::broke) {
    out.body.put(task.fault()->error.kind());
    out.put_text(task.fault()->error.what());
  } else if (record == Record::succeeded && task.inline_result) {
    out.put_blob(std::span<const std::byte>(task.small).first(task.small_size));
  } else if (record == Record::succeeded) {
    node_.values().send_nested(*task.value, roster().workers()[worker].rank);
    out.put_blob(task.value->bytes());
  }
  ++posts_[worker].notices;
  scheduler_.resumed(worker);
}

std::string Root::place_of(int worker) const {
  const WorkerInfo& info = roster().workers()[worker];
  return fmt::format("worker {}, rank {}, host {}", info.id, info.rank, info.host);
}

std::shared_ptr<Fault> Root::fault_of(const Work& work, Ending ending, const scheduler::Gate* cause) const {
  const auto make = [&](Failure kind, std::string_view text, int worker) {
    std::string message = fmt::format("{} {}", work.label(), text);
    if (worker >= 0) message += fmt::format(" ({}, attempt {})", place_of(worker), work.attempt_number);
    if (work.rules && !work.rules->repeatable && kind != Failure::cancelled &&
        (work.attempt_number <= work.rules->retries || kind == Failure::worker_lost)) {
      message += ". It was not run again, because it had added to an array and the sum would count twice";
    }
    return std::make_shared<Fault>(kind, message);
  };
  switch (ending) {
    case Ending::success:
      return nullptr;
    case Ending::failure: {
      auto fault = make(work.mishap->kind, work.mishap->text, work.mishap->worker);
      fault->cause = work.mishap->cause;
      return fault;
    }
    case Ending::timeout:
      return make(Failure::timeout,
                  fmt::format("ran past its timeout of {} s", Seconds(work.rules->timeout).count()),
                  work.last_worker);
    case Ending::cancelled:
      return make(Failure::cancelled, "was cancelled", -1);
    case Ending::lost:
      return make(Failure::worker_lost, describe_loss(work), work.last_worker);
    case Ending::dependency:
      break;
  }
  std::shared_ptr<Fault> first = first_cause(*cause);
  auto fault = make(Failure::dependency,
                    fmt::format("did not run, because a dependency failed: {}", first->error.what()), -1);
  fault->cause = std::move(first);
  return fault;
}

void Root::resolve(Job& job, Ending ending, const scheduler::Gate* cause) {
  auto& work = static_cast<Work&>(job);
  if (ending == Ending::success) return work.on_end(*this, nullptr);
  std::shared_ptr<Fault> fault = fault_of(work, ending, cause);
  if (chronicle_ && work.last_worker < 0 && ending != Ending::cancelled) chronicle_->dropped(work, *fault);
  work.on_end(*this, std::move(fault));
}

void Root::retire(Job& job) {
  auto& work = static_cast<Work&>(job);
  if (chronicle_) chronicle_->forget(work);
  work.on_retire();
}

void Root::end_task(Task& task, std::shared_ptr<Fault> fault) {
  count_ended(fault.get(), 1);
  if (fault) faults_.add(fault);
  if (task.rare) {
    for (auto& callback : std::exchange(task.rare->callbacks, {})) {
      due_.push_back({&task, std::move(callback)});
      needs_driver_ = true;
    }
  }
  task.end(std::move(fault), ++endings_);
  if (--outstanding_ == 0 && flows_.empty() && !nested_crashes_.empty()) nested_crashes_.clear();
  if (task.reportable) {
    --reportable_pending_;
    ++reportable_ended_;
  }
  if (task.cargo) notify(task, task.failed() ? Record::broke : Record::succeeded);
}

void Root::post(std::unique_ptr<Callback> callback) {
  due_.push_back({nullptr, std::move(callback)});
  ++callbacks_left_;
  needs_driver_ = true;
}

void Root::add_flow(std::shared_ptr<Flow> flow) { flows_.push_back(std::move(flow)); }

void Root::hand_out() {
  do {
    std::erase_if(flows_, [](const auto& flow) { return flow->dropped(); });
    for (const auto& flow : flows_) flow->replenish();
  } while (memo_ != nullptr && screen());
  scheduler_.dispatch();
  if (unsent_.empty()) return;
  node_.values().settle();
  for (const int worker : unsent_) {
    Message message = std::exchange(posts_[worker].outbox, {});
    message.to = roster().address_of(worker);
    if (!message.body.empty()) node_.send(std::move(message));
  }
  unsent_.clear();
}

void Root::settle() {
  hand_out();
  if (chronicle_) chronicle_->end_work();
  while (waiter_ != nullptr) {
    if (waiter_->patient && workers_have_plenty()) return;
    if (waiter_->deadlock || waiter_->done() || (waiter_->wants_callbacks && !due_.empty()))
      return bell_.ring();
    if (waiter_->how.deadline != never || !scheduler_.at_rest() || node_.has_mail()) return;
    break_deadlock();
    hand_out();
  }
}

Nanos Root::tick(Nanos time) {
  scheduler_.tick(time);
  return scheduler_.next_timer().value_or(never);
}

}  // namespace drover::detail
