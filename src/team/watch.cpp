#include "team/watch.hpp"

#include <drover/detail/codec.hpp>

#include <fmt/core.h>

#include <algorithm>

#include "runtime/root.hpp"

namespace drover::detail {
namespace {

using ReportKind = MemberReport::Kind;

/// How long members that use MPI may run on after one of them has failed.
constexpr Nanos mpi_grace = 2s;

bool is_stopping(const Work& work) {
  return work.cancel_requested || work.rules->verdict != scheduler::Ending::success;
}

}  // namespace

const Work* TeamWatch::work_of(const Watched& team) const {
  for (const AttemptId attempt : team.attempts) {
    if (const scheduler::Job* job = node_.root()->scheduler().job_of(attempt))
      return static_cast<const Work*>(job);
  }
  return nullptr;
}

void TeamWatch::receive(Message& message) {
  Reader in(message.body.span());
  auto report = decode<MemberReport>(in);
  const scheduler::Job* job = node_.root()->scheduler().job_of(report.attempt);
  if (job == nullptr || job->gang() == 0) return;
  const std::uint64_t key = report.key;
  Watched& team = teams_[key];
  team.attempts = job->rules->members;
  team.reports.resize(team.attempts.size());
  if (report.kind == ReportKind::uses_mpi) return team.mpi_users.push_back(report.attempt);
  const bool for_members = report.kind != ReportKind::waits_for_task;
  const auto rank = std::ranges::find(team.attempts, report.attempt) - team.attempts.begin();
  team.reports.at(rank) = std::move(report);
  if (for_members && !is_stopping(static_cast<const Work&>(*job))) break_circle(key, team);
}

std::vector<bool> TeamWatch::close_over_waits(const Watched& team, std::vector<bool> stuck) {
  std::vector<std::size_t> waiters;
  for (std::size_t rank = 0; rank < stuck.size(); ++rank) {
    const std::optional<MemberReport>& report = team.reports[rank];
    if (stuck[rank] || !report || report->kind == ReportKind::waits_for_task) continue;
    waiters.push_back(rank);
    stuck[rank] = true;
  }
  const auto may_go_on = [&](std::size_t rank) {
    const MemberReport& report = team.reports[rank].value();
    const auto is_silent = [&](int other) {
      const std::optional<MemberReport>& theirs = team.reports[other];
      return stuck[other] && (theirs ? theirs->sent[rank] : 0) == report.received[other];
    };
    stuck[rank] = report.kind == ReportKind::waits_for_any ? std::ranges::all_of(report.awaited, is_silent)
                                                           : std::ranges::any_of(report.awaited, is_silent);
    return !stuck[rank];
  };
  while (std::erase_if(waiters, may_go_on) > 0) {
  }
  return stuck;
}

void TeamWatch::break_circle(std::uint64_t key, Watched& team) {
  const std::vector<bool> stuck = close_over_waits(team, std::vector<bool>(team.attempts.size()));
  constexpr std::size_t most_waits = 8;
  std::string waits;
  std::size_t count = 0;
  for (std::size_t rank = 0; rank < stuck.size(); ++rank) {
    if (stuck[rank] && count++ < most_waits) waits += "\n  " + team.reports[rank].value().wait;
  }
  if (count == 0) return;
  if (count > most_waits) waits += fmt::format("\n  and {} more", count - most_waits);
  const std::string text = fmt::format(
      "deadlock: members of the team wait for each other.{}\nMake sure that each receive has a send of the "
      "same type, and that all members reach each collective.",
      waits);
  for (const AttemptId attempt : team.attempts) {
    const int worker = node_.root()->scheduler().worker_of(attempt);
    if (worker == scheduler::no_worker) continue;
    Message message{.to = node_.roster().address_of(worker), .channel = Channel::team};
    message.body.put(key);
    message.put_text(text);
    node_.send(std::move(message));
  }
  std::ranges::fill(team.reports, std::nullopt);
}

/// Tells the scheduler which members can move only after a nested task has, so that it sees a deadlock.
void TeamWatch::park_members(const Watched& team, const Work& work) {
  Root& root = *node_.root();
  const auto is_stuck = [&](AttemptId attempt) {
    const int worker = root.scheduler().worker_of(attempt);
    return worker != scheduler::no_worker && root.scheduler().is_stuck(worker);
  };
  if (std::ranges::none_of(team.attempts, is_stuck)) return;
  std::vector<bool> in_task(team.attempts.size());
  for (std::size_t rank = 0; rank < in_task.size(); ++rank) in_task[rank] = is_stuck(team.attempts[rank]);
  const std::vector<bool> stuck = close_over_waits(team, in_task);
  for (std::size_t rank = 0; rank < stuck.size(); ++rank) {
    const int worker = root.scheduler().worker_of(team.attempts[rank]);
    if (!stuck[rank] || in_task[rank] || worker == scheduler::no_worker) continue;
    root.park(worker, fmt::format("in {}, {}", work.label(), team.reports[rank].value().wait));
    parked_.push_back(worker);
  }
}

void TeamWatch::settle() {
  if (teams_.empty()) return;
  for (const int worker : parked_) node_.root()->park(worker, {});
  parked_.clear();
  std::erase_if(teams_, [this](const auto& each) { return work_of(each.second) == nullptr; });
  for (auto& [key, team] : teams_) {
    const Work& work = *work_of(team);
    if (!is_stopping(work)) {
      park_members(team, work);
    } else if (!team.mpi_users.empty() && team.abort_at == never &&
               work.rules->members_running < work.gang()) {
      team.abort_at = now() + mpi_grace;
      node_.attend();
    }
  }
}

Nanos TeamWatch::tick(Nanos time) {
  Nanos next = never;
  for (auto& [key, team] : teams_) {
    if (time < team.abort_at) {
      next = std::min(next, team.abort_at);
      continue;
    }
    for (const AttemptId attempt : team.mpi_users) {
      if (const scheduler::Job* job = node_.root()->scheduler().job_of(attempt))
        end_job(static_cast<const Work&>(*job), attempt);
    }
  }
  return next;
}

void TeamWatch::end_job(const Work& work, AttemptId attempt) const {
  const auto place = [&](int id) {
    const WorkerInfo& worker = node_.roster().workers()[id];
    return fmt::format("worker {}, rank {}, host {}", id, worker.rank, worker.host);
  };
  std::string cause = "lost a member";
  if (work.rules->verdict == scheduler::Ending::timeout) {
    cause = "ran past its timeout";
  } else if (work.cancel_requested) {
    cause = "was cancelled";
  } else if (work.rules->verdict == scheduler::Ending::failure) {
    cause = fmt::format("{} ({}, attempt {})", work.mishap->text, place(work.mishap->worker),
                        work.attempt_number);
  }
  node_.abort(
      fmt::format("{} {}\nThe job is ended by force, because 2 s later another member of its team ({}) still "
                  "runs, and MPI's calls cannot be interrupted. Have the members agree, with an all_reduce, "
                  "before one of them gives up.",
                  work.label(), cause, place(node_.root()->scheduler().worker_of(attempt))));
}

}  // namespace drover::detail
