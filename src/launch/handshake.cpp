#include "launch/handshake.hpp"

#include <drover/detail/codec.hpp>
#include <drover/error.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include "launch/settings.hpp"
#include "runtime/machine.hpp"
#include "wire/registry.hpp"

namespace drover::detail {
namespace {

/// With more ranks than this, the root's core is better spent on scheduling than on one more worker.
constexpr int most_ranks_for_working_root = 64;

struct Greeting {
  std::string host;
  int pid = 0;
  std::string error;
  Config config;
  bool can_isolate = false;
};

Greeting own_greeting(const Config& config, bool can_isolate) {
  Greeting greeting{host_name(), getpid(), {}, {}, can_isolate};
  try {
    greeting.config = with_environment(config);
  } catch (const Error& error) {
    greeting.error = error.what();
  }
  return greeting;
}

std::vector<Greeting> exchange_greetings(const Greeting& own, Network& network) {
  // The fingerprint comes first and alone, since another build may encode the rest differently.
  const std::uint64_t fingerprint = build_fingerprint();
  Writer out;
  out.put(fingerprint);
  encode(out, own);
  const std::vector<Bytes> all = network.exchange(Bytes(std::move(out)));
  std::vector<Greeting> greetings;
  const auto expected = Reader(all.front().span()).get<std::uint64_t>();
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (Reader(all[rank].span()).get<std::uint64_t>() != expected) {
      throw Error(fmt::format(
          "rank {} runs a different build of the program than rank 0. Put the same executable and libraries "
          "on every host, and do not rebuild while the job starts.",
          rank));
    }
  }
  for (const Bytes& bytes : all) {
    Reader in(bytes.span().subspan(sizeof(fingerprint)));
    greetings.push_back(decode<Greeting>(in));
  }
  return greetings;
}

}  // namespace

Agreement shake_hands(const Config& config, Network* network, bool can_isolate) {
  const Greeting own = own_greeting(config, can_isolate);
  const std::vector<Greeting> greetings =
      network != nullptr ? exchange_greetings(own, *network) : std::vector{own};
  const Config& roots = greetings.front().config;
  const bool root_works =
      greetings.size() == 1 || roots.root_works.value_or(greetings.size() <= most_ranks_for_working_root);

  // A launcher may pass the root's variables to no other host, so the root's values fill the others' gaps.
  Agreement agreement{with_defaults(own.config, roots), {}};
  agreement.config.isolate = roots.isolate;
  for (std::size_t rank = 0; rank < greetings.size(); ++rank) {
    const Greeting& greeting = greetings[rank];
    if (!greeting.error.empty()) {
      throw Error(rank == 0 ? greeting.error
                            : fmt::format("{} (rank {} on {})", greeting.error, rank, greeting.host));
    }
    if (roots.isolate.value_or(false) && !greeting.can_isolate) {
      throw Error(
          "isolate is not possible here: its children come from a helper that must be forked before "
          "MPI_Init. Let drover::run initialise MPI, or leave isolate off.");
    }
    const int threads =
        with_defaults(greeting.config, roots).threads.value_or(network != nullptr ? 1 : usable_cores());
    agreement.roster.add_process(greeting.host, greeting.pid, rank > 0 || root_works ? threads : 0);
  }
  return agreement;
}

void try_everywhere(Network* network, const std::function<void()>& action) {
  if (network == nullptr) return action();
  std::string problem;
  try {
    action();
  } catch (const Error& error) {
    problem = error.what();
  } catch (...) {
    problem = "the pool could not start, because of " + describe_current_exception();
  }
  if (!problem.empty() && network->rank() > 0)
    problem += fmt::format(" (rank {} on {})", network->rank(), host_name());
  for (const Bytes& theirs : network->exchange(Bytes::copy_of(std::as_bytes(std::span(problem))))) {
    if (theirs.size() > 0)
      throw Error(std::string(reinterpret_cast<const char*>(theirs.span().data()), theirs.size()));
  }
}

}  // namespace drover::detail
