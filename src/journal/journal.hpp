#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "journal/appender.hpp"
#include "journal/index.hpp"
#include "journal/keys.hpp"
#include "journal/lease.hpp"

namespace drover::detail {

class Node;

namespace journal {

/// The memo that lives in a file.
class Journal final : public Memo, private Names {
 public:
  /// Opens the file or makes it. Throws `Error` if it cannot be used.
  Journal(Node& node, std::filesystem::path path);

  void inspect(Value& value) override { Keys::inspect(value); }
  Key identify(const Invocation& call) override { return keys_.of_call(call); }
  Key identify_item(const Key& call, std::span<const std::byte> item,
                    std::span<const std::shared_ptr<Value>> handles) override;
  Entry recall(const Key& item) override;
  void remember(const Key& key, Bytes result) override;

  void settle() override;
  void end_run() override;

 private:
  struct Name {
    std::optional<Digest> function;  ///< The one that has it in this build.
    bool contested = false;
    bool reported = false;
  };
  struct Claim {
    Digest build;
    Digest function;
  };

  void open();
  /// Returns the length of what is worth keeping, and the build that wrote last.
  std::pair<std::uint64_t, Digest> load();
  bool claim(const Digest& name, const Digest& function, std::string_view label) override;

  Node& node_;
  std::filesystem::path path_;
  Digest build_;
  Keys keys_;
  Index index_;
  Tally calls_;  ///< All but the first call of each key in the index, which leaves a mark there.
  std::map<Digest, Name> names_;
  bool failure_reported_ = false;

  std::optional<Lease> lease_;
  Bytes contents_;  ///< What earlier runs wrote.
  std::optional<Appender> appender_;
};

}  // namespace journal
}  // namespace drover::detail
