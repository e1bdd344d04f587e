#pragma once

#include <drover/config.hpp>

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

enum class Role : std::uint8_t { worker, server };

/// The enumerator's name, such as "worker".
std::string_view to_string(Role role) noexcept;

/// Which process does what in a distributed training. It is a plain value, and all ids start at 0.
///
/// Its functions throw `Error` if it is not valid, or if it has no such group, member or process.
struct Topology {
  /// How many members have one role, and how they are packed.
  struct Groups {
    int groups = 1;
    int size = 1;         ///< Members in each group.
    int per_process = 1;  ///< Members in each process.

    friend bool operator==(const Groups&, const Groups&) = default;
  };

  /// The numbers from `first` up to, but without, `end`.
  struct Range {
    int first = 0;
    int end = 0;

    friend bool operator==(const Range&, const Range&) = default;
  };

  /// One worker or server.
  struct Place {
    Role role = Role::worker;
    int group = 0;
    int id = 0;  ///< Within its group.
    int process = 0;

    friend bool operator==(const Place&, const Place&) = default;
  };

  Groups workers{};
  Groups servers{};
  bool separate = false;                   ///< Servers have processes of their own.
  std::filesystem::path workspace{};       ///< For checkpoints and curves. If empty, none are kept.
  int sync_every = 1;                      ///< Updates between a replica's exchanges with the others.
  bool share_memory = true;                ///< Workers in one process use one copy of the parameters.
  std::optional<Seconds> longest_sleep{};  ///< Between two polls of a waiting process.

  /// Reads a TOML file. The result is valid.
  [[nodiscard]] static Topology load(const std::filesystem::path& file);
  /// Reads TOML text. Errors call it `origin`.
  [[nodiscard]] static Topology parse(std::string_view text, std::string_view origin = "topology");

  /// Throws `Error`, naming the field and the rule, unless it is valid.
  void validate() const;

  /// How many processes it needs.
  [[nodiscard]] int processes() const;
  /// How many processes have members of this role.
  [[nodiscard]] int processes(Role role) const;
  [[nodiscard]] bool has(Role role, int process) const;
  [[nodiscard]] int process_of(Role role, int group, int id) const;
  /// The groups that have members in a process. Empty if it has none of this role.
  [[nodiscard]] Range groups_in(Role role, int process) const;
  /// The ids that each of those groups has in the process.
  [[nodiscard]] Range ids_in(Role role, int process) const;
  /// The server group that a worker group uses.
  [[nodiscard]] int server_group_of(int worker_group) const;

  /// Every member, by process. Within a process, workers come before servers.
  [[nodiscard]] std::vector<Place> places() const;
  /// A member's position in `places()`. It is also its id in the pool, and its rank in the team.
  [[nodiscard]] int index_of(Role role, int group, int id) const;

  /// Folders in the workspace. Empty if there is no workspace.
  [[nodiscard]] std::filesystem::path checkpoint_folder() const;
  [[nodiscard]] std::filesystem::path visualization_folder() const;

  /// Lines of text that say which process does what.
  [[nodiscard]] std::string table() const;

  friend bool operator==(const Topology&, const Topology&) = default;
};

/// Prints `topology.table()`.
std::ostream& operator<<(std::ostream& out, const Topology& topology);

}  // namespace drover
