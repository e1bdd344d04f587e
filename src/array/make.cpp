// How the driver makes an array.

#include <drover/array.hpp>

#include <fmt/core.h>

#include <algorithm>

#include "array/npy.hpp"
#include "array/pool_array.hpp"
#include "array/service.hpp"
#include "runtime/root.hpp"
#include "runtime/value.hpp"

namespace drover::detail {
namespace {

std::vector<ArrayPlan::Part> choose_parts(const Node& node, std::uint64_t chunks, Placement placement) {
  const auto ranks = static_cast<int>(node.roster().processes().size());
  if (placement.spread && placement.owner != 0) {
    throw Error("an array was given both an owner and spread. Leave one of them out.");
  }
  if (placement.owner < 0 || placement.owner >= ranks) {
    throw Error(
        fmt::format("rank {} cannot own an array: this pool has ranks 0 to {}.", placement.owner, ranks - 1));
  }
  std::vector<ArrayPlan::Part> parts{{.process = placement.owner}};
  for (int process = 1; placement.spread && process < ranks && parts.size() < chunks; ++process) {
    if (!node.is_lost(process)) parts.push_back({.process = process});
  }
  return parts;
}

/// Has each part's process make its segment, and notes the names. Throws if one of them fails.
void create_segments(Node& node, ArrayPlan& plan) {
  Port& port = node.port();
  const std::scoped_lock lock(ArrayService::port_mutex(node));
  const std::uint64_t ticket = next_ticket(port, 0);
  std::map<int, ArrayPlan::Part*> awaited;
  // Backwards, so that the others are at work while the root makes its own.
  for (std::size_t index = plan.parts.size(); index-- > 0;) {
    ArrayPlan::Part& part = plan.parts[index];
    awaited[part.process] = &part;
    Message message = array_message(part.process, ArrayTopic::create);
    message.body.put(ticket);
    message.body.put(Creation{plan.id, plan.slots_of(index), plan.shape});
    if (!node.is_lost(part.process)) port.send(std::move(message));
  }

  std::string failure;
  const auto note_failure = [&](int process, std::string_view text) {
    failure = fmt::format("{} (rank {}, host {})", text, process, node.roster().processes()[process].host);
  };
  port.wait([&] {
    while (const std::optional<Message> reply = port.take(Channel::array)) {
      MessageReader in(*reply);
      if (in.get<std::uint64_t>() != ticket || !awaited.contains(reply->from.process)) continue;
      awaited.extract(reply->from.process).mapped()->memory = in.get<MemoryName>();
      if (const std::string_view text = in.text(); !text.empty()) note_failure(reply->from.process, text);
    }
    std::erase_if(awaited, [&](const auto& entry) {
      if (!node.is_lost(entry.first)) return false;
      note_failure(entry.first, "the rank was lost");
      return true;
    });
    return awaited.empty();
  });
  if (failure.empty()) return;
  throw Error(
      fmt::format("an array of {} chunks of {} elements could not be made: {}. Make it smaller, or spread it "
                  "over more hosts.",
                  plan.shape.chunks, plan.shape.chunk_size, failure));
}

}  // namespace

Handle make_array(Root& root, const ArrayShape& shape, Placement placement) {
  root.check_caller();
  check_shape(shape);
  Node& node = root.node();
  ArrayPlan plan{
      .shape = shape, .spread = placement.spread, .parts = choose_parts(node, shape.chunks, placement)};
  // The value comes first, so that its release frees whatever has been made if the rest fails.
  Handle handle{node.values().share({})};
  handle.value->role = Value::Role::state;
  plan.id = handle.value->id();

  std::vector<ArrayLedger::Holder> holders(plan.parts.size());
  for (std::size_t part = 0; part < holders.size(); ++part) holders[part].process = plan.parts[part].process;
  ArrayService& service = *ArrayService::of(node);
  Lock lock = node.lock();
  // Arrays that have just been let go give their memory back first.
  node.settle();
  plan.number = service.next_number();
  service.note_driver();
  ArrayLedger& ledger = service.open_ledger(
      plan.id, std::make_unique<ArrayLedger>(root, plan.name(), shape.chunks, std::move(holders)));
  lock.unlock();

  create_segments(node, plan);
  for (std::size_t part = 0; part < plan.parts.size(); ++part) {
    std::shared_ptr<Segment> segment = plan.map(node, part);
    plan.parts[part].far = !segment;
    const Lock held = node.lock();
    ledger.set_segment(part, std::move(segment));
  }
  Writer contents;
  plan.write(contents);
  handle.value->fill(Bytes(std::move(contents)), {});
  return handle;
}

Handle load_array(Root& root, const std::filesystem::path& path, ArrayShape shape, Placement placement) {
  NpyFile file(path, shape.element);
  shape.chunks = file.chunks();
  shape.chunk_size = file.chunk_size();
  Handle handle = make_array(root, shape, placement);
  file.copy_to(core_of(handle));
  return handle;
}

}  // namespace drover::detail
