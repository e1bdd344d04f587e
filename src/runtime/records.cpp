#include "runtime/records.hpp"

#include <fmt/format.h>  // With core.h alone, format_to_n does not link under clang.

#include <cmath>

namespace drover::detail {
namespace {

constexpr unsigned is_movable = 1U;
constexpr unsigned is_announced = 2U;
constexpr unsigned has_items = 4U;
constexpr unsigned has_details = 8U;
constexpr unsigned is_traced = 16U;
constexpr unsigned asks_consent = 64U;
constexpr unsigned is_watched = 128U;

}  // namespace

void Order::write(Message& message) const {
  const bool detailed =
      attempt_number != 1 || host != no_attempt || store != 0 || !name.empty() || !team.empty();
  Buffer& out = message.body;
  out.put(Record::order, attempt, task, function,
          static_cast<std::uint8_t>((traced ? is_traced : 0U) | (movable ? is_movable : 0U) |
                                    (announce ? is_announced : 0U) | (watched ? is_watched : 0U) |
                                    (count > 0 ? has_items : 0U) | (detailed ? has_details : 0U) |
                                    (needs_consent ? asks_consent : 0U)));
  if (arguments.payload != nullptr) {
    message.put_blob(*arguments.payload);
  } else {
    message.put_blob(arguments.bytes);
  }
  if (count > 0) {
    out.put(count);
    out.put(first);
    out.put(setup);
  }
  if (detailed) {
    out.put(attempt_number);
    out.put(host);
    out.put(store);
    message.put_text(name);
    out.put(team_key);
    message.put_blob(team);
  }
}

Order Order::read(AttemptId attempt, MessageReader& in) {
  Order order;
  order.attempt = attempt;
  order.task = in.get<std::uint64_t>();
  order.function = in.get<FunctionId>();
  const unsigned flags = in.get<std::uint8_t>();
  order.movable = (flags & is_movable) != 0;
  order.announce = (flags & is_announced) != 0;
  order.watched = (flags & is_watched) != 0;
  order.needs_consent = (flags & asks_consent) != 0;
  order.traced = (flags & is_traced) != 0;
  order.arguments = in.blob();
  if ((flags & has_items) != 0) {
    order.count = in.get<std::uint32_t>();
    order.first = in.get<std::uint64_t>();
    order.setup = in.get<std::uint64_t>();
  }
  if ((flags & has_details) != 0) {
    order.attempt_number = in.get<std::int32_t>();
    order.host = in.get<AttemptId>();
    order.store = in.get<std::uint64_t>();
    order.name = in.text();
    order.team_key = in.get<std::uint64_t>();
    order.team = in.blob().bytes;
  }
  return order;
}

std::string_view write_label(std::span<char> room, std::uint64_t id, std::string_view name,
                             std::uint64_t first, std::uint64_t count) {
  char* end = room.data();
  const auto add = [&]<class... Args>(fmt::format_string<const Args&...> text, const Args&... args) {
    end = fmt::format_to_n(end, room.data() + room.size() - end, text, args...).out;
  };
  const std::uint64_t origin = id >> task_counter_bits;
  if (count > 1) {
    add("each of items {} to {} of map {}", first, first + count - 1, id);
  } else if (count == 1) {
    add("item {} of map {}", first, id);
  } else if (origin > 0) {
    add("nested task {} of worker {}", id - (origin << task_counter_bits), origin - 1);
  } else {
    add("task {}", id);
  }
  if (!name.empty()) add(" \"{}\"", name);
  return {room.data(), end};
}

std::string work_label(std::uint64_t id, std::string_view name, std::uint64_t first, std::uint64_t count) {
  std::string label(longest_label + name.size(), ' ');
  label.resize(write_label(label, id, name, first, count).size());
  return label;
}

void check_options(const TaskOptions& options, int workers) {
  if (std::isnan(options.priority)) throw Error("the option priority is NaN. Give a number.");
  if (options.retries < 0) {
    throw Error(fmt::format("the option retries is {}. Give 0 or more further attempts.", options.retries));
  }
  if (options.timeout && !(*options.timeout > Seconds(0))) {
    throw Error("the option timeout is not positive. Give a length of time, or leave it out.");
  }
  if (options.worker && (*options.worker < 0 || *options.worker >= workers)) {
    throw Error(fmt::format("the option worker is {}, but this pool has workers 0 to {}. See pool.workers().",
                            *options.worker, workers - 1));
  }
  if (options.team && *options.team < 1) {
    throw Error(fmt::format("the option team is {}. Give 1 or more members.", *options.team));
  }
  if (options.team && *options.team > workers) {
    throw Error(
        fmt::format("a team of {} is larger than the pool, which has {} workers. Start more ranks or raise "
                    "DROVER_THREADS.",
                    *options.team, workers));
  }
  if (options.team && options.worker) {
    throw Error(
        "the options team and worker cannot be combined, because a team has several workers. Drop one.");
  }
}

}  // namespace drover::detail
