#include "array/service.hpp"

#include <drover/error.hpp>

#include "runtime/node.hpp"
#include "runtime/value.hpp"

namespace drover::detail {

bool is_neighbour(const Node& node, int process) {
  const std::vector<ProcessInfo>& processes = node.roster().processes();
  return process != node.process() && processes[process].host == processes[node.process()].host;
}

void answer_others(Node& node) {
  const Network* network = node.network();
  if (network == nullptr || network->shared_by_threads() || !network->usable_here()) return;
  const Lock lock = node.lock();
  node.pump();
}

ArrayService::ArrayService(Node& node, bool has_children) : node_(node), shareable_(has_children) {
  for (int process = 0; process < std::ssize(node.roster().processes()); ++process) {
    shareable_ = shareable_ || is_neighbour(node, process);
  }
}

ArrayService* ArrayService::of(const Node& node) {
  return static_cast<ArrayService*>(node.service(Channel::array));
}

std::mutex& ArrayService::port_mutex(const Node& node) {
  static std::mutex of_child_process;
  ArrayService* service = of(node);
  return service != nullptr ? service->port_mutex_ : of_child_process;
}

std::shared_ptr<Segment> ArrayService::segment(std::uint64_t array) const {
  const auto found = segments_.find(array);
  return found != segments_.end() ? found->second : nullptr;
}

ArrayLedger& ArrayService::open_ledger(std::uint64_t array, std::unique_ptr<ArrayLedger> ledger) {
  return *(ledgers_[array] = std::move(ledger));
}

void ArrayService::receive(Message& message) {
  MessageReader in(message);
  const auto topic = in.get<ArrayTopic>();
  if (topic == ArrayTopic::drop) {
    segments_.erase(in.get<std::uint64_t>());
  } else if (topic == ArrayTopic::news) {
    while (in.remaining() > 0) note_put(in.get<ChunkId>());
  } else {
    Message reply{.to = message.from, .channel = Channel::array};
    reply.body.put(in.get<std::uint64_t>());
    if (topic == ArrayTopic::create) create(in, reply);
    while (in.remaining() > 0) serve(in, reply);
    if (!node_.is_lost(reply.to.process)) node_.send(std::move(reply));
  }
}

void ArrayService::create(MessageReader& in, Message& reply) {
  const auto creation = in.get<Creation>();
  MemoryName name;
  std::string failure;
  try {
    std::shared_ptr<Segment> made = Segment::create(creation.shape, creation.slots, shareable_);
    name = made->name();
    keep(creation.array, std::move(made));
  } catch (const Error& error) {
    failure = error.what();
  }
  reply.body.put(name);
  reply.put_text(failure);
}

void ArrayService::serve(MessageReader& in, Message& reply) {
  const auto request = in.get<ChunkRequest>();
  const std::span<const std::byte> source = is_write(request.verb) ? in.blob().bytes : std::span<std::byte>();
  const std::shared_ptr<Segment> held = segment(request.id.array);
  if (!held) return reply.body.put(mark::gone);
  const std::size_t bytes = held->shape().chunk_bytes();
  if (request.slot >= held->slots() || (is_write(request.verb) && source.size() != bytes)) {
    throw_garbled("a request does not fit its array");
  }

  Buffer contents;
  bool written = false;
  void* target = request.verb == Verb::get ? contents.extend(bytes) : static_cast<void*>(&written);
  Marks marks = held->apply(request.slot, {request.verb, request.id.chunk, source.data(), target});
  if (node_.process() == 0 && is_news(request.verb, marks, false)) {
    note_put(request.id);
    marks = held->add_marks(request.slot, mark::announced) | mark::announced;
  }
  reply.body.put(marks);
  if (request.verb == Verb::get && (marks & mark::torn) == 0) reply.take_blob(contents);
}

void ArrayService::note_put(const ChunkId& id) {
  if (const auto found = ledgers_.find(id.array); found != ledgers_.end()) found->second->note_put(id.chunk);
}

void ArrayService::released(std::uint64_t value) {
  const auto ledger = ledgers_.extract(value);
  if (ledger.empty()) return;
  for (const ArrayLedger::Holder& holder : ledger.mapped()->holders()) {
    Message message = array_message(holder.process, ArrayTopic::drop);
    message.body.put(value);
    if (!node_.is_lost(holder.process)) node_.send(std::move(message));
  }
}

void ArrayService::lost(int process) {
  for (const auto& [array, ledger] : ledgers_) ledger->note_loss(process);
}

Signal& ArrayService::gate(Value& owner, std::uint64_t index) {
  const auto found = ledgers_.find(owner.id());
  if (found == ledgers_.end()) throw_garbled("it names an array that does not exist");
  return found->second->gate(index);
}

}  // namespace drover::detail
