#include "array/pool_array.hpp"

#include <drover/array.hpp>

#include <fmt/core.h>

#include "array/service.hpp"
#include "runtime/frame.hpp"
#include "runtime/node.hpp"
#include "runtime/value.hpp"
#include "runtime/worker.hpp"

namespace drover::detail {
namespace {

/// What a task has started on arrays, and not completed.
class Unflushed final : public TaskHook {
 public:
  struct Gets {
    std::string array;
    std::vector<Transfer> transfers;
  };

  explicit Unflushed(Port& port) : courier(port) {}
  static Unflushed& of(Port& port) { return port.frame()->hook<Unflushed>(port); }

  void before_wait() override { courier.wait(); }

  void finish(const std::string* /*failure*/) override {
    courier.complete();
    if (gets.empty()) return;
    const Gets& first = gets.begin()->second;
    throw Error(fmt::format(
        "the task ended with a get_async of chunk {} of {} unflushed, so its buffer was never filled. Call "
        "flush(), or hold an epoch(), before using the buffer.",
        first.transfers.front().chunk, first.array));
  }

  Courier courier;
  std::map<std::uint64_t, Gets> gets;  ///< By array.
};

/// Keeps the task that is about to add to a sum from running again.
void forbid_repeat(Port& port) {
  if (port.frame() != nullptr) return port.frame()->forbid_repeat();
  Node& node = port.node();
  if (const ArrayService* service = ArrayService::of(node); service != nullptr && service->is_driver())
    return;
  // Some task has started this thread, and there is no telling which.
  node.forbid_repeats();
}

constexpr ValueType pool_array_type{
    [](Reader& in) -> std::shared_ptr<const void> {
      return std::make_shared<PoolArray>(ArrayPlan::read(in), *in.values());
    },
    [](Writer& out, const void* array) { static_cast<const PoolArray*>(array)->plan().write(out); }};

}  // namespace

void ArrayPlan::write(Writer& out) const {
  out.put(id);
  out.put(number);
  out.put(shape);
  out.put(spread);
  out.write(std::as_bytes(std::span(parts)));
}

ArrayPlan ArrayPlan::read(Reader& in) {
  ArrayPlan plan{in.get<std::uint64_t>(), in.get<std::uint64_t>(), in.get<ArrayShape>(), in.get<bool>()};
  while (in.remaining() > 0) plan.parts.push_back(in.get<Part>());
  return plan;
}

std::shared_ptr<Segment> ArrayPlan::map(Node& node, std::size_t part) const {
  const bool own = parts[part].process == node.process();
  if (const ArrayService* service = ArrayService::of(node); own && service != nullptr) {
    const Lock lock = node.lock();
    return service->segment(id);
  }
  if (!own && !is_neighbour(node, parts[part].process)) return nullptr;
  return Segment::attach(shape, slots_of(part), parts[part].memory);
}

PoolArray::PoolArray(ArrayPlan plan, ValueTable& values)
    : ArrayCore(plan.shape, plan.name()),
      plan_(std::move(plan)),
      values_(values),
      mappings_(plan_.parts.size()) {}

Site PoolArray::site_of(std::uint64_t chunk) const noexcept {
  const ArrayPlan::Part& part = plan_.parts[chunk % plan_.parts.size()];
  return {plan_.id, chunk / plan_.parts.size(), part.process, part.far};
}

Segment* PoolArray::segment_of(Node& node, std::size_t part) {
  Mapping& mapping = mappings_[part];
  std::call_once(mapping.tried, [&] { mapping.segment = plan_.map(node, part); });
  return mapping.segment.get();
}

bool PoolArray::try_here(Port& port, const Transfer& transfer) {
  Node& node = port.node();
  const Site site = site_of(transfer.chunk);
  if (node.is_lost(site.process)) throw Error(describe_lost(transfer.chunk, name(), site.process));
  if (is_accumulation(transfer.verb)) forbid_repeat(port);
  if (ArrayService::of(node) == nullptr) return false;
  Segment* segment = segment_of(node, transfer.chunk % plan_.parts.size());
  if (segment == nullptr) return false;

  const Marks marks = segment->apply(site.slot, transfer);
  if ((marks & mark::torn) != 0) throw Error(describe_unusable(marks, transfer.chunk, name()));
  if (is_news(transfer.verb, marks, site.far)) {
    send_news(port, std::array{ChunkId{plan_.id, transfer.chunk}});
    segment->add_marks(site.slot, mark::announced);
  }
  return true;
}

/// The first transfer is known to need its owner.
void PoolArray::ask_owners(Port& port, Courier& courier, std::span<const Transfer> transfers) {
  try {
    for (const Transfer& transfer : transfers) {
      if (&transfer == transfers.data() || !try_here(port, transfer))
        courier.add(*this, site_of(transfer.chunk), transfer, false);
    }
  } catch (...) {
    // The caller's buffers must not be touched once it has left.
    courier.wait();
    throw;
  }
  courier.complete();
}

void PoolArray::perform(std::span<const Transfer> transfers) {
  Node& node = values_.node();
  Port& port = node.port();
  if (port.frame() == nullptr) answer_others(node);
  while (!transfers.empty() && try_here(port, transfers.front())) transfers = transfers.subspan(1);
  if (transfers.empty()) return;
  if (port.frame() != nullptr) return ask_owners(port, Unflushed::of(port).courier, transfers);

  const std::scoped_lock lock(ArrayService::port_mutex(node));
  Courier courier(port);
  ask_owners(port, courier, transfers);
}

void PoolArray::start(const Transfer& transfer) {
  Port& port = values_.node().port();
  if (port.frame() == nullptr) return ArrayCore::start(transfer);
  if (transfer.verb == Verb::get) {
    Unflushed::Gets& gets = Unflushed::of(port).gets[plan_.id];
    gets.array = name();
    gets.transfers.push_back(transfer);
  } else if (!try_here(port, transfer)) {
    Unflushed::of(port).courier.add(*this, site_of(transfer.chunk), transfer, true);
  }
}

void PoolArray::flush() {
  Port& port = values_.node().port();
  if (port.frame() == nullptr) return ArrayCore::flush();
  Unflushed& unflushed = Unflushed::of(port);
  if (const auto gets = unflushed.gets.extract(plan_.id)) perform(gets.mapped().transfers);
  unflushed.courier.complete();
}

void PoolArray::forget_gets() {
  Port& port = values_.node().port();
  if (port.frame() == nullptr) return ArrayCore::forget_gets();
  Unflushed::of(port).gets.erase(plan_.id);
}

std::span<std::byte> PoolArray::view() {
  Node& node = values_.node();
  const int owner = plan_.parts.front().process;
  if (plan_.spread) {
    throw Error(fmt::format("{} is spread over the ranks, so it has no view. Use get, or give it one owner.",
                            name()));
  }
  if (owner != node.process()) {
    throw Error(fmt::format("{} is on rank {}, so rank {} has no view of it. Use get, or run there.", name(),
                            owner, node.process()));
  }
  const Segment* segment = segment_of(node, 0);
  if (segment == nullptr) throw Error(fmt::format("{} cannot be mapped from this process. Use get.", name()));
  return segment->elements();
}

ArrayCore& core_of(const Handle& array) {
  if (!array.value) throw Error("an empty Array was used. Get one from pool.array or pool.load_array first.");
  if (const Worker* worker = Worker::current(); worker != nullptr && worker->frame() != nullptr)
    worker->frame()->note_effect();
  // The value is constant, but the chunks that it stands for are not.
  return *static_cast<PoolArray*>(const_cast<void*>(object_of(array.value.get(), pool_array_type)));
}

Prerequisite chunk_of(const Handle& array, std::size_t chunk) {
  core_of(array).check_chunk(chunk);
  return Access::make<Prerequisite>(Prerequisite::Target{
      .owner = array, .channel = static_cast<std::uint8_t>(Channel::array), .index = chunk});
}

}  // namespace drover::detail
