#include "sink/service.hpp"

#include <drover/pool.hpp>

#include "runtime/frame.hpp"
#include "runtime/root.hpp"
#include "runtime/value.hpp"

namespace drover {
namespace detail {
namespace {

/// A worker asks for a receipt after so many bytes, counting what it takes to keep each value.
constexpr std::size_t bytes_per_receipt = 256 << 10;
constexpr std::size_t bytes_to_keep_a_value = 128;

/// A worker's account, which goes on from task to task, so that many short tasks are held back too.
struct SinkAccount {
  std::size_t bytes = 0;
  bool awaits_receipt = false;
};
thread_local SinkAccount sink_account;

/// Counts a value. If that is to ask for a receipt, waits for the last one and returns true. A task that has
/// been told to stop is not kept waiting.
bool charge(Port& port, std::size_t bytes) {
  sink_account.bytes += bytes + bytes_to_keep_a_value;
  if (sink_account.bytes < bytes_per_receipt) return false;
  bool has_receipt = !sink_account.awaits_receipt;
  port.wait([&] {
    has_receipt = has_receipt || port.take(Channel::sink).has_value();
    return has_receipt || port.frame()->is_stopping();
  });
  if (!has_receipt) return false;
  sink_account = {.awaits_receipt = true};
  return true;
}

}  // namespace

void send_to_sink(const Handle& sink, Writer&& value) {
  if (!sink.value) throw Error("an empty Sink was used. Get one from pool.sink first.");
  sink.value->table().check_own(value.handles);
  Port& port = sink.value->table().node().port();
  if (Frame* frame = port.frame()) frame->note_effect();
  Message message{.channel = Channel::sink};
  message.body.put(sink.value->id());
  // The driver cannot wait for itself.
  message.body.put<std::uint8_t>(port.frame() != nullptr && charge(port, value.size()) ? 1 : 0);
  message.take_blob(value);
  put_handles(message, value.handles);
  port.send(std::move(message));
}

class SinkService::Delivery final : public Callback {
 public:
  Delivery(SinkService& service, std::shared_ptr<SinkReceiver> receiver, Bytes bytes, Handles handles,
           std::uint64_t receipt)
      : service_(service),
        receiver_(std::move(receiver)),
        bytes_(std::move(bytes)),
        handles_(std::move(handles)),
        receipt_(receipt) {}

  void run() override {
    if (receipt_ != 0) {
      const Lock lock = service_.node_.lock();
      service_.send_receipts(receipt_);
    }
    Reader in(bytes_.span(), &service_.node_.values());
    receiver_->receive(in);
  }

 private:
  SinkService& service_;
  std::shared_ptr<SinkReceiver> receiver_;
  Bytes bytes_;
  Handles handles_;
  std::uint64_t receipt_;  ///< 0 if none was asked for.
};

Handle SinkService::open(std::unique_ptr<SinkReceiver> receiver) {
  Handle handle{node_.values().share({})};
  handle.value->role = Value::Role::state;
  std::vector<std::shared_ptr<SinkReceiver>> closed;
  const Lock lock = node_.lock();
  closed.swap(closed_);
  receivers_.emplace(handle.value->id(), std::move(receiver));
  return handle;
}

void SinkService::receive(Message& message) {
  MessageReader in(message);
  const auto receiver = receivers_.find(in.get<std::uint64_t>());
  const bool wants_receipt = in.get<std::uint8_t>() != 0;
  if (wants_receipt) owed_.push_back(message.from);
  const std::uint64_t receipt = wants_receipt ? receipts_sent_ + owed_.size() : 0;
  Root& root = *node_.root();
  if (receiver == receivers_.end() || (root.is_ending() && !missed_.expired())) return send_receipts(receipt);

  Bytes bytes = in.blob().keep();
  Handles handles;
  try {
    handles = read_handles(in, node_.values());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): decoding the value gives the driver this error.
  }
  std::shared_ptr<SinkReceiver> target = receiver->second;
  if (root.is_ending()) missed_ = target = {std::make_shared<char>(), nullptr};
  root.post(
      std::make_unique<Delivery>(*this, std::move(target), std::move(bytes), std::move(handles), receipt));
}

void SinkService::settle() {
  // A driver that cannot run callbacks may be waiting for the very task that we hold back.
  if (!owed_.empty() && !node_.root()->can_run_callbacks()) send_receipts(receipts_sent_ + owed_.size());
}

void SinkService::released(std::uint64_t value) {
  if (auto entry = receivers_.extract(value)) closed_.push_back(std::move(entry.mapped()));
}

void SinkService::send_receipts(std::uint64_t last) {
  for (; receipts_sent_ < last; ++receipts_sent_, owed_.pop_front()) {
    node_.send({.to = owed_.front(), .channel = Channel::sink});
  }
}

}  // namespace detail

detail::Handle Pool::open_sink(std::unique_ptr<detail::SinkReceiver> receiver) {
  return static_cast<detail::SinkService*>(root().node().service(detail::Channel::sink))
      ->open(std::move(receiver));
}

}  // namespace drover
