#include "cli/roster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace drover::cli {
namespace {

constexpr Seconds quick_failure{1};
constexpr Seconds first_pause{2};
constexpr Seconds longest_pause{600};

std::string failing_host(const std::string& name, std::uint64_t streak, std::string_view consequence) {
  return fmt::format("warning: host {} failed {} jobs in a row, each at once, while others succeeded; {}",
                     name, streak, consequence);
}

}  // namespace

Roster::Roster(std::vector<Slot> slots) : slots_(std::move(slots)) {
  for (const Slot& each : slots_) {
    auto host = std::ranges::find(hosts_, each.host, &Host::name);
    if (host == hosts_.end()) host = hosts_.emplace(hosts_.end());
    host->name = each.host;
    host->free.insert(host_of_.size());
    ++host->slots;
    host_of_.push_back(static_cast<std::size_t>(host - hosts_.begin()));
  }
}

bool Roster::empty() const {
  return std::ranges::all_of(hosts_, [](const Host& host) { return host.slots == 0 || host.barred; });
}

std::optional<std::size_t> Roster::find(Clock::time_point now, std::optional<std::size_t> after) const {
  const Host* avoided = after ? &hosts_[host_of_[*after]] : nullptr;
  const bool any_sound = std::ranges::any_of(hosts_, &Host::sound);
  const bool other_sound =
      std::ranges::any_of(hosts_, [&](const Host& h) { return &h != avoided && h.sound(); });
  std::optional<std::size_t> lowest;
  for (const Host& host : hosts_) {
    if (host.barred || host.free.empty() || (&host == avoided && other_sound)) continue;
    // A retry may be a job's last chance, so it is no trial.
    if (host.suspect() && any_sound && (after || (!host.outdone && now < host.next_chance))) continue;
    lowest = std::min(lowest.value_or(slots_.size()), *host.free.begin());
  }
  return lowest;
}

void Roster::occupy(std::size_t slot, Clock::time_point now) {
  Host& host = hosts_[host_of_[slot]];
  host.free.erase(slot);
  if (!host.suspect()) return;
  if (std::exchange(host.outdone, false)) {
    ++host.trials;
  } else if (now >= host.next_chance) {
    host.pause = std::min(4 * host.pause, longest_pause);
  }
  host.next_chance = now + std::chrono::duration_cast<Clock::duration>(host.pause);
}

std::string Roster::release(std::size_t slot, std::uint64_t job, bool ok, Seconds runtime,
                            Clock::time_point now) {
  Host& host = hosts_[host_of_[slot]];
  host.free.insert(slot);
  ++(ok ? host.succeeded : host.failed);
  if (ok) {
    for (Host& other : hosts_) other.outdone = other.outdone || (other.suspect() && job > other.last_failed);
  }
  if (ok || runtime > quick_failure) {
    host.streak = 0;
    return {};
  }
  if (!host.suspect()) {
    host.trials = 0;
    host.pause = first_pause;
    host.next_chance = now + std::chrono::duration_cast<Clock::duration>(host.pause);
  }
  ++host.streak;
  host.last_failed = std::max(host.last_failed, job);
  host.outdone = false;
  if (host.barred || host.trials < 2 || !beyond_chance(host) || std::ranges::none_of(hosts_, &Host::sound))
    return {};
  host.barred = true;
  return failing_host(host.name, host.streak, "it gets no more jobs");
}

bool Roster::beyond_chance(const Host& host) const {
  // How often jobs fail, by all but this streak and the other broken hosts.
  double failed = 1;
  double all = 2;
  for (const Host& other : hosts_) {
    const bool broken = &other == &host || other.barred || other.suspect();
    const auto failures = static_cast<double>(other.failed - (broken ? other.streak : 0));
    failed += failures;
    all += failures + static_cast<double>(other.succeeded);
  }
  const auto streaks = static_cast<double>(host.succeeded + 1);
  return streaks * std::pow(failed / all, static_cast<double>(host.streak)) <
         (host.succeeded == 0 ? 1e-3 : 1e-6);
}

std::vector<std::string> Roster::last_warnings() const {
  std::vector<std::string> warnings;
  if (std::ranges::all_of(hosts_, [](const Host& host) { return host.succeeded == 0; })) return warnings;
  for (const Host& host : hosts_) {
    if (host.suspect() && !host.barred && host.succeeded == 0) {
      warnings.push_back(failing_host(host.name, host.streak, "jobs were kept from it"));
    }
  }
  return warnings;
}

}  // namespace drover::cli
