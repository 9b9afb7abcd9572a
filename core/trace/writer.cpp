#include "trace/writer.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "trace/arg_store.h"
#include "trace/gzip.h"
#include "trace/json_text.h"

namespace reprise::trace {
namespace {

std::string microseconds(Nanos time) { return fmt::format("{}.{:03}", time / 1000, time % 1000); }

std::string id_json(const std::string& id) {
  const bool is_number = !id.empty() && id.size() < 19 && (id == "0" || id[0] != '0') &&
                         id.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? id : json_string(id);
}

/// Written from the trace's columns, which is where inferred labels are.
bool is_label_key(std::string_view key) {
  constexpr std::array keys = {"module_fqn", "autograd_phase", "graph id", "graph node id"};
  return std::ranges::contains(keys, key);
}

class JsonWriter {
 public:
  JsonWriter(const Trace& trace, std::optional<int> rank, bool compress)
      : trace_(trace),
        rank_(!rank && trace.ranks().size() == 1 ? trace.ranks().front() : rank),
        cursor_(trace) {
    if (compress) deflater_.emplace();
    // Keeps every time positive, and small enough for readers that hold it in a double.
    base_ = trace.range().begin - trace.range().begin % 1'000'000'000;
    if (base_ > 0 && base_ == trace.range().begin) base_ -= 1'000'000'000;
    base_ = std::max<Nanos>(base_, 0);
  }

  std::string write(const std::vector<bool>& kept) {
    write_header();
    for (const Lane& lane : trace_.lanes()) {
      if (trace_.ranks().size() > 1 && rank_.value_or(lane.rank) != lane.rank) continue;
      write_names(lane);
      std::vector<SliceId> slices;
      std::ranges::copy_if(lane.slices(), std::back_inserter(slices),
                           [&](SliceId slice) { return kept[slice]; });
      std::ranges::stable_sort(slices, {}, [&](SliceId slice) { return trace_.start(slice); });
      const std::string place = place_of(lane);
      for (const SliceId slice : slices) write_slice(slice, place);
    }
    text_ += "\n]}\n";
    if (!deflater_) return std::move(text_);
    deflater_->add(text_);
    return deflater_->finish();
  }

 private:
  std::string place_of(const Lane& lane) const {
    // Ranks may share process ids.
    const std::string pid = rank_ ? lane.pid : fmt::format("rank {}: {}", lane.rank, lane.pid);
    return fmt::format(R"("pid":{},"tid":{})", id_json(pid), id_json(lane.tid));
  }

  std::string time_of(SliceId slice) const {
    const Nanos time = trace_.start(slice) - base_;
    return (time < 0 ? "-" : "") + microseconds(std::abs(time));
  }

  template <typename... Args>
  void write_event(fmt::format_string<Args...> format, Args&&... args) {
    text_ += std::exchange(separator_, ",\n");
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    if (!deflater_ || text_.size() < (1 << 20)) return;
    deflater_->add(text_);
    text_.clear();
  }

  void write_header() {
    text_ = "{";
    // Holistic Trace Analysis looks for the rank on a line of its own, with this spacing.
    std::string job = fmt::format(R"("rank": {})", rank_.value_or(0));
    for (const Arg& member : trace_.metadata()) {
      if (member.key != "distributedInfo") {
        text_ += fmt::format("{}:{},\n", json_string(member.key), member.value);
        continue;
      }
      for (const Arg& part : json_members(member.value).value_or(std::vector<Arg>())) {
        if (part.key != "rank") job += fmt::format(",{}:{}", json_string(part.key), part.value);
      }
    }
    text_ += fmt::format("\"distributedInfo\":{{{}}},\n", job);
    text_ += fmt::format(R"("reprise":{{"dropped_records":{},"why_no_gpu_events":{}}},)",
                         trace_.report().dropped_records,
                         json_string(trace_.report().why_no_gpu_events));
    text_ += fmt::format("\n\"baseTimeNanoseconds\":{},\n\"traceEvents\":[", base_);
  }

  void write_names(const Lane& lane) {
    const auto write_name = [&](const char* of, const char* key, const std::string& name) {
      write_event(R"({{"ph":"M","name":"{}","ts":0,{},"args":{{"{}":{}}}}})", of, place_of(lane),
                  key, json_string(name));
    };
    write_name("process_name", "name", lane.process);
    write_name("process_labels", "labels", lane.gpu ? lane.process : "CPU");
    if (trace_.kind(lane.rows.front().first) != Kind::gpu_annotation) {
      write_name("thread_name", "name", lane.name);
    }
  }

  std::string args_of(SliceId slice) {
    std::vector<std::string> members;
    const auto add = [&](std::string_view key, const auto& json) {
      members.push_back(fmt::format("{}:{}", json_string(key), json));
    };
    if (const std::string_view stored = cursor_.json(slice); !stored.empty()) {
      const std::vector<Arg> unreadable = {{"args", json_string(stored)}};
      for (const Arg& arg : json_members(stored).value_or(unreadable)) {
        if (!is_label_key(arg.key)) add(arg.key, arg.value);
      }
    }
    if (const uint64_t node = trace_.graph_node(slice)) {
      add("graph id", node >> 32);
      add("graph node id", node);
    }
    if (trace_.module_id(slice) != no_module)
      add("module_fqn", json_string(trace_.module_path(slice)));
    if (trace_.phase(slice) != Phase::none) {
      add("autograd_phase", json_string(to_string(trace_.phase(slice))));
    }
    return fmt::to_string(fmt::join(members, ","));
  }

  void write_slice(SliceId slice, const std::string& place) {
    const std::string shape = trace_.kind(slice) == Kind::instant
                                  ? R"("i","s":"t")"
                                  : R"("X","dur":)" + microseconds(trace_.duration(slice));
    write_event(R"({{"ph":{},"cat":{},"name":{},{},"ts":{},"args":{{{}}}}})", shape,
                json_string(trace_.category(slice)), json_string(trace_.name(slice)), place,
                time_of(slice), args_of(slice));
    const SliceId call = trace_.launch_of(slice);
    if (call == no_slice) return;
    write_event(R"({{"ph":"s","id":{},{},"ts":{},"cat":"ac2g","name":"ac2g"}})", slice,
                place_of(trace_.lanes()[trace_.lane_of(call)]), time_of(call));
    write_event(R"({{"ph":"f","id":{},{},"ts":{},"cat":"ac2g","name":"ac2g","bp":"e"}})", slice,
                place, time_of(slice));
  }

  const Trace& trace_;
  std::optional<int> rank_;
  ArgCursor cursor_;
  std::optional<Deflater> deflater_;
  Nanos base_ = 0;
  std::string text_;
  std::string_view separator_ = "\n";
};

}  // namespace

void write_trace(const Trace& trace, const std::filesystem::path& path,
                 const WriteOptions& options) {
  std::vector<bool> kept(trace.size(), !options.range);
  for (const Lane& lane : trace.lanes()) {
    for (const Row row : options.range ? lane.rows : std::vector<Row>()) {
      for (const SliceId slice : trace.overlapping(row, *options.range)) {
        kept[slice] = true;
        if (trace.launch_of(slice) != no_slice) kept[trace.launch_of(slice)] = true;
      }
    }
  }
  const bool compress = lowercase(path.extension().string()) == ".gz";
  write_atomically(path, JsonWriter(trace, options.rank, compress).write(kept));
}

std::string to_gzip(const Trace& trace, int rank) {
  return JsonWriter(trace, rank, /*compress=*/true).write(std::vector<bool>(trace.size(), true));
}

void write_ranks(const Trace& trace, const std::filesystem::path& folder,
                 std::optional<TimeRange> range) {
  if (!create_directories(folder) && !is_empty(folder)) {
    throw InputError("{}: is not empty; name a new folder for the ranks", folder.string());
  }
  for (const int rank : trace.ranks()) {
    write_trace(trace, folder / fmt::format("rank-{}.json.gz", rank), {range, rank});
  }
}

}  // namespace reprise::trace
