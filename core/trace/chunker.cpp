#include "trace/chunker.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "trace/json_text.h"

namespace reprise::trace {
namespace {

constexpr size_t chunk_bytes = 512 << 10;
constexpr size_t longest_stretch = 64'000'000;
/// Real traces shrink 10 to 40 times.
constexpr size_t most_expansion = 200;

int64_t integer_member(const std::vector<Arg>& members, std::string_view key, int64_t otherwise) {
  const auto member = std::ranges::find(members, key, &Arg::key);
  if (member == members.end()) return otherwise;
  const std::string text = json_unquoted(member->value);
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

std::vector<Arg> members_of(std::string_view object) {
  return json_members(object).value_or(std::vector<Arg>());
}

void read_own_member(const std::vector<Arg>& members, Source& source) {
  source.labelled = true;
  source.dropped_records = integer_member(members, "dropped_records", 0);
  const auto reason = std::ranges::find(members, "why_no_gpu_events", &Arg::key);
  if (reason != members.end()) source.why_no_gpu_events = json_unquoted(reason->value);
}

}  // namespace

Chunker::Chunker(std::string_view file) : file_(file) {
  if (is_gzip(file)) inflater_.emplace(file);
  read_header();
}

bool Chunker::read_more(std::string& text, std::string_view what_grows) {
  if (text.size() > longest_stretch) {
    throw InputError("{} is longer than {}", what_grows, format_bytes(longest_stretch));
  }
  // Doubling keeps the search through one long event linear.
  const size_t wanted = std::max(chunk_bytes, text.size());
  size_t count = 0;
  if (inflater_) {
    count = inflater_->append_to(text, wanted);
  } else {
    count = std::min(wanted, file_.size() - produced_);
    text += file_.substr(produced_, count);
  }
  produced_ += count;
  if (produced_ > longest_stretch && produced_ / most_expansion > consumed()) {
    throw InputError("it inflates more than {} times, which no trace does", most_expansion);
  }
  return count > 0;
}

void Chunker::read_header() {
  while (read_more(rest_, "the text before \"traceEvents\"")) {
    if (rest_.starts_with("\xEF\xBB\xBF")) rest_.erase(0, 3);
    const std::string_view text = trimmed(rest_);
    if (text.empty()) continue;
    if (text[0] != '[' && text[0] != '{') throw InputError("not a trace: it is not JSON");
    const size_t bracket = rest_.find('[', text[0] == '[' ? 0 : rest_.find("\"traceEvents\""));
    if (bracket == std::string::npos) continue;
    if (text[0] == '{') header_ = rest_.substr(0, bracket + 1);
    rest_.erase(0, bracket + 1);
    return;
  }
  if (inflater_ && inflater_->damaged()) throw InputError("its gzip data is damaged or cut off");
  throw InputError("not a trace: it {}",
                   trimmed(rest_).empty() ? "is empty" : "has no \"traceEvents\" list");
}

bool Chunker::next(std::string& events) {
  if (finished_) return false;
  events = rest_;
  while (read_more(events, "one event, or the text after the last,")) {
    const size_t cut = last_event_start(events);
    if (cut == std::string::npos) continue;
    rest_.assign(events, cut);
    events.resize(cut);
    return true;
  }
  finished_ = true;
  if (const size_t cut = last_event_start(events); cut != std::string::npos) {
    std::string last = events.substr(cut);
    cut_trailer(last);
    events.replace(cut, std::string::npos, last);
  } else {
    cut_trailer(events);
  }
  return true;
}

void Chunker::cut_trailer(std::string& events) {
  ArrayEnd end = find_array_end(events);
  if (!end.closer) {
    // A bare quote in the last event hides the bracket.
    const std::string mended = mend_json(events);
    if (const ArrayEnd mended_end = find_array_end(mended); mended_end.closer) {
      events = mended;
      end = mended_end;
      mended_last_event_ = true;
    }
  }
  if (end.closer) trailer_ = events.substr(*end.closer);
  lost_last_event_ = !end.closer && events.find('{', end.whole_events) != std::string::npos;
  events.resize(end.whole_events);
}

Source Chunker::source() const {
  Source source{.truncated = trailer_.empty() || (inflater_ && inflater_->damaged())};
  if (header_.empty()) return source;
  const std::optional<std::vector<Arg>> whole = json_members(header_ + trailer_);
  const std::vector<Arg> members = whole ? *whole : members_of(header_ + "]}");
  source.truncated = source.truncated || (!whole && !trimmed(trailer_).ends_with('}'));
  source.base_time = std::clamp<Nanos>(integer_member(members, "baseTimeNanoseconds", 0), 0,
                                       3'000'000'000'000'000'000);
  for (const Arg& member : members) {
    if (member.key == "distributedInfo") {
      const int64_t rank = integer_member(members_of(member.value), "rank", -1);
      if (rank >= 0) source.rank = static_cast<int>(rank);
    }
    if (member.key == "reprise") {
      read_own_member(members_of(member.value), source);
    } else if (member.key != "traceEvents" && member.key != "baseTimeNanoseconds") {
      source.metadata.push_back(member);
    }
  }
  return source;
}

}  // namespace reprise::trace
