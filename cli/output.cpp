#include "cli/output.hpp"

namespace drover::cli {

Output::Output(const OutputOptions& options, Writer write, std::size_t patience)
    : buffering_(options.buffering),
      keep_order_(options.keep_order && buffering_ != Buffering::none),
      tag_(options.tag && buffering_ != Buffering::none),
      write_(std::move(write)),
      patience_(patience),
      spool_(2 * patience) {}

void Output::begin(std::uint64_t job, const std::string& tag, bool last_attempt,
                   std::optional<ResultFiles> files) {
  if (files) files->create();
  Entry& entry = entries_.try_emplace(job, spool_).first->second;
  if (buffering_ == Buffering::job) {
    for (Held& held : entry.held) held.clear();
  }
  if (tag_) entry.tag = tag + '\t';
  entry.files = std::move(files);
  entry.last_attempt = last_attempt;
  advance();
}

void Output::add(std::uint64_t job, std::size_t stream, std::string_view bytes) {
  const auto place = entries_.find(job);
  if (bytes.empty() || place == entries_.end()) return;
  Entry& entry = place->second;
  if (entry.files) return entry.files->append(stream, bytes);

  const bool whole_jobs = buffering_ == Buffering::job;
  if (buffering_ == Buffering::none || (speaker_ == job && (stream == 0 || !whole_jobs))) {
    return emit(entry, stream, bytes);
  }
  if (const std::size_t lines = whole_jobs || keep_order_ ? 0 : bytes.rfind('\n') + 1; lines > 0) {
    release(entry, stream);
    emit(entry, stream, bytes.substr(0, lines));
    bytes.remove_prefix(lines);
  }
  entry.held[stream].append(bytes);

  const bool its_turn = !speaker_ && (!keep_order_ || place == entries_.begin());
  if (whole_jobs && its_turn && entry.last_attempt && entry.held[0].size() >= patience_) {
    speaker_ = job;
    release(entry, 0);
  }
}

void Output::end(std::uint64_t job, Written written) {
  const auto place = entries_.find(job);
  Entry& entry = place->second;
  entry.written = std::move(written);
  const bool silent = entry.held[0].size() == 0 && entry.held[1].size() == 0;
  if (silent || speaker_ == job) {
    retire(place);
  } else if (!keep_order_) {
    ended_.push_back(job);
  }
  advance();
}

void Output::flush() {
  if (speaker_ && !entries_.at(*speaker_).written) speaker_.reset();
  std::erase_if(entries_, [](const auto& each) { return !each.second.written; });
  advance();
}

void Output::advance() {
  while (!speaker_ && !ended_.empty()) {
    const auto place = entries_.find(ended_.front());
    ended_.pop_front();
    retire(place);
  }
  while (keep_order_ && !entries_.empty() && entries_.begin()->second.written) retire(entries_.begin());
  if (keep_order_ && buffering_ == Buffering::line && !speaker_ && !entries_.empty()) {
    speaker_ = entries_.begin()->first;
    for (const std::size_t stream : {0U, 1U}) release(entries_.begin()->second, stream);
  }
}

void Output::retire(Entries::iterator place) {
  if (speaker_ == place->first) speaker_.reset();
  auto node = entries_.extract(place);
  for (const std::size_t stream : {0U, 1U}) release(node.mapped(), stream);
  node.mapped().written();
}

void Output::release(Entry& entry, std::size_t stream) {
  Held& held = entry.held[stream];
  for (std::size_t index = 0; index < held.pieces(); ++index) emit(entry, stream, held.piece(index));
  held.clear();
}

void Output::emit(Entry& entry, std::size_t stream, std::string_view bytes) {
  if (!tag_) return write_(stream, bytes);
  std::string tagged;
  while (!bytes.empty()) {
    const std::string_view line = bytes.substr(0, std::min(bytes.find('\n'), bytes.size()) + 1);
    if (!entry.within_line[stream]) tagged += entry.tag;
    tagged += line;
    entry.within_line[stream] = !line.ends_with('\n');
    bytes.remove_prefix(line.size());
    if (bytes.empty() || tagged.size() >= 64 << 10) write_(stream, std::exchange(tagged, {}));
  }
}

}  // namespace drover::cli
