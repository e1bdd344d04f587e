#include "runtime/value.hpp"

#include <drover/error.hpp>

#include <algorithm>

#include "runtime/memo.hpp"
#include "runtime/node.hpp"

namespace drover::detail {
namespace {

enum class ValueRecord : std::uint8_t { contents, release };

Value& non_null(Value* value) {
  if (value == nullptr) {
    throw Error("an empty handle was used. Get one from pool.share, pool.local or the like first.");
  }
  static_cast<void>(value->table().node());
  return *value;
}

}  // namespace

const void* object_of(Value* value, const ValueType& type) { return non_null(value).object(type); }

void Codec<Handle>::encode(Writer& out, const Handle& handle) {
  out.put<std::uint64_t>(handle.value ? non_null(handle.value.get()).id() : 0);
  if (handle.value) out.handles.push_back(handle.value);
}

Handle Codec<Handle>::decode(Reader& in) {
  const auto id = in.get<std::uint64_t>();
  if (id == 0) return {};
  if (in.values() == nullptr) throw_garbled("it holds a handle where none can be");
  return {in.values()->find(id)};
}

void put_handles(Message& message, const Handles& handles) {
  message.body.put<std::uint64_t>(handles.size());
  for (const auto& handle : handles) message.body.put(handle->id());
}

Handles read_handles(Reader& in, ValueTable& values) {
  const auto count = in.get<std::uint64_t>();
  if (count > in.remaining()) throw_garbled("it lists more handles than it has bytes");
  // All ids are stepped over first, so that the reader is in place even if one is unknown.
  Reader ids(in.take(count * sizeof(std::uint64_t)));
  Handles handles;
  while (ids.remaining() > 0) handles.push_back(values.find(ids.get<std::uint64_t>()));
  return handles;
}

Value::~Value() {
  if (published_) table_->unlist(*this);
}

void Value::fill(Bytes bytes, Handles nested) {
  const Lock lock(mutex_);
  bytes_ = std::move(bytes);
  nested_ = std::move(nested);
}

const void* Value::object(const ValueType& type) {
  if (const void* object = decoded_.load(std::memory_order_acquire)) return object;
  const std::scoped_lock decoding(decoding_);
  if (object_) return object_.get();

  const Bytes encoded = bytes();
  Reader in(encoded.span(), table_.get());
  std::shared_ptr<const void> object = type.decode(in);
  if (in.remaining() != 0) throw_garbled("a value is shorter than its bytes");

  const Lock lock(mutex_);
  object_ = std::move(object);
  type_ = &type;
  if (encoded.size() >= Message::smallest_payload && !table_->may_send(*this)) bytes_ = {};
  decoded_.store(object_.get(), std::memory_order_release);
  return object_.get();
}

Bytes Value::bytes() {
  const Lock lock(mutex_);
  if (bytes_.size() == 0 && object_) {
    Writer out;
    type_->encode(out, object_.get());
    bytes_ = Bytes(std::move(out));
  }
  return bytes_;
}

Node& ValueTable::node() const {
  Node* node = node_.load(std::memory_order_acquire);
  if (node == nullptr) {
    throw Error(
        "a handle was used after its pool had ended. Copy the value out before the driver returns, or keep "
        "the pool alive.");
  }
  return *node;
}

bool ValueTable::may_send(const Value& value) const { return value.published_ && node().sends_values(); }

void ValueTable::close() {
  Lock lock(mutex_);
  node_ = nullptr;
  const auto listings = std::exchange(listings_, {});
  lock.unlock();
}

std::shared_ptr<Value> ValueTable::share(Writer&& contents) {
  check_own(contents.handles);
  auto value = std::make_shared<Value>(shared_from_this(), next_id_++);
  Handles nested = std::move(contents.handles);
  value->fill(Bytes(std::move(contents)), std::move(nested));
  if (auto* memo = static_cast<Memo*>(node().service(Channel::memo))) memo->inspect(*value);
  publish(value);
  return value;
}

void ValueTable::publish(const std::shared_ptr<Value>& value) {
  if (value->published_.exchange(true)) return;
  const Lock lock(mutex_);
  listings_[value->id()].value = value;
}

std::shared_ptr<Value> ValueTable::try_find(std::uint64_t id) {
  const Lock lock(mutex_);
  const auto listing = listings_.find(id);
  return listing != listings_.end() ? listing->second.value.lock() : nullptr;
}

/// Lists a value that has come from another process, until that says to release it.
std::shared_ptr<Value> ValueTable::keep(std::uint64_t id, Bytes bytes) {
  auto value = std::make_shared<Value>(shared_from_this(), id);
  value->fill(std::move(bytes), {});
  const Lock lock(mutex_);
  return listings_.try_emplace(id, Listing{value, value}).first->second.kept;
}

void ValueTable::put_release(Message& message, std::uint64_t id) {
  message.body.put(ValueRecord::release);
  message.body.put(id);
}

std::shared_ptr<Value> ValueTable::find(std::uint64_t id) {
  if (auto value = try_find(id)) return value;
  if (Uplink* parent = node().uplink()) {
    if (std::optional<Bytes> bytes = parent->fetch(id)) return keep(id, std::move(*bytes));
  }
  throw Error(
      "a handle was used after the driver had let go of it. Pass the handle to each task that uses it, "
      "instead of keeping it from an earlier task.");
}

void ValueTable::check_own(const Handles& handles) const {
  if (std::ranges::any_of(handles, [this](const auto& handle) { return &handle->table() != this; })) {
    throw Error("a handle from one pool was passed to another. Share the value again with this pool.");
  }
}

void ValueTable::unlist(Value& value) {
  const Lock lock(mutex_);
  Node* node = node_;
  if (node == nullptr) return;
  listings_.erase(value.id());
  releases_.push_back({value.id(), std::move(value.holders_)});
  has_releases_ = true;
  node->attend();
}

Message& ValueTable::outbox(int process) {
  Message& message = outboxes_[process];
  message.to = {.process = process};
  message.channel = Channel::values;
  return message;
}

void ValueTable::send(Value& value, int process) {
  if (process == 0) return;
  const auto place = std::ranges::lower_bound(value.holders_, process);
  if (place != value.holders_.end() && *place == process) return;
  value.holders_.insert(place, process);
  send_nested(value, process);
  Message& message = outbox(process);
  message.body.put(ValueRecord::contents);
  message.body.put(value.id());
  message.put_blob(value.bytes());
}

void ValueTable::send_nested(const Value& value, int process) {
  for (const auto& nested : value.nested_) send(*nested, process);
}

void ValueTable::settle() {
  if (has_releases_) {
    Lock lock(mutex_);
    has_releases_ = false;
    const std::vector<Release> releases = std::exchange(releases_, {});
    lock.unlock();
    for (const Release& release : releases) {
      for (const int process : release.holders) put_release(outbox(process), release.id);
      node().announce_release(release.id);
    }
  }
  if (outboxes_.empty()) return;
  for (auto& [process, message] : outboxes_) node().send(std::move(message));
  outboxes_.clear();
}

void ValueTable::receive(Message& message) {
  for (MessageReader in(message); in.remaining() > 0;) {
    const auto record = in.get<ValueRecord>();
    const auto id = in.get<std::uint64_t>();
    if (record == ValueRecord::contents) {
      keep(id, in.blob().keep());
    } else {
      Lock lock(mutex_);
      const auto listing = listings_.extract(id);
      lock.unlock();
      node().announce_release(id);
    }
  }
}

}  // namespace drover::detail
