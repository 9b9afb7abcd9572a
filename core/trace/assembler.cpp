#include "trace/assembler.h"

#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace reprise::trace {
namespace {

constexpr size_t most_slices = 1'000'000'000;
constexpr size_t most_rows = 4096;
constexpr int deepest_module = 256;

/// Where each slice of a lane goes, in the order of time.
struct Stacking {
  struct Place {
    Nanos start = 0;
    Nanos end = 0;
    uint32_t raw = 0;
    uint32_t row = 0;
    uint32_t parent = no_slice;  ///< An index into `places`.
    SliceId id = 0;
  };
  std::vector<Place> places;
  std::vector<SliceId> row_sizes;
};

Stacking stack_in_rows(const std::vector<RawSlice>& slices, const std::string& lane) {
  Stacking stacking;
  auto& places = stacking.places;
  places.reserve(slices.size());
  for (const RawSlice& slice : slices) {
    places.push_back({slice.start, slice.end, static_cast<uint32_t>(places.size())});
  }
  const auto outer_first = [](const Stacking::Place& a, const Stacking::Place& b) {
    return std::tie(a.start, b.end, a.raw) < std::tie(b.start, a.end, b.raw);
  };
  if (!std::ranges::is_sorted(places, outer_first)) std::ranges::stable_sort(places, outer_first);

  std::vector<uint32_t> around;
  std::vector<Nanos> row_ends;
  for (uint32_t index = 0; index < places.size(); ++index) {
    Stacking::Place& place = places[index];
    while (!around.empty() &&
           (places[around.back()].end < place.end || places[around.back()].end <= place.start)) {
      around.pop_back();
    }
    if (!around.empty()) {
      place.parent = around.back();
      place.row = places[place.parent].row + 1;
    }
    while (place.row < row_ends.size() && row_ends[place.row] > place.start) ++place.row;
    if (place.row == most_rows) {
      throw InputError("more than {} slices nest or overlap on {}", most_rows, lane);
    }
    if (place.row == row_ends.size()) {
      row_ends.emplace_back();
      stacking.row_sizes.emplace_back();
    }
    row_ends[place.row] = place.end;
    place.id = stacking.row_sizes[place.row]++;
    around.push_back(index);
  }
  return stacking;
}

/// Orders numbers by value, and puts them before words.
std::pair<size_t, std::string_view> natural_order(std::string_view id) {
  const bool is_number = id.find_first_not_of("0123456789") == std::string_view::npos;
  return {is_number ? id.size() : std::string_view::npos, id};
}

}  // namespace

void Assembler::add(Batch batch) {
  slice_count_ += batch.slices.size();
  if (slice_count_ > most_slices) {
    throw InputError("it has more than {} slices", format_count(most_slices));
  }
  std::vector<StringId> ids;
  for (const std::string& text : batch.strings.all()) ids.push_back(strings_.add(text));
  const auto rename = [&](ThreadKey& thread) { thread = {ids[thread.pid], ids[thread.tid]}; };
  const uint64_t args_shift = args_.take(batch.args);

  File& file = files_.back();
  for (RawSlice& slice : batch.slices) {
    rename(slice.thread);
    for (StringId* id : {&slice.name, &slice.category, &slice.module}) *id = ids[*id];
    if (slice.args != 0) slice.args += args_shift;
    has_graph_nodes_ = has_graph_nodes_ || slice.graph_node != 0;
    Role role = is_gpu_work(slice.kind) ? Role::gpu_work : Role::host;
    if (slice.kind == Kind::gpu_annotation) role = Role::gpu_scopes;
    file.has_correlations = file.has_correlations || slice.correlation != 0;
    file.lanes[{slice.thread, role}].push_back(slice);
  }
  for (FlowEnd& flow : batch.flows) {
    // Arrows to kernels repeat what correlations say, and are two in five of a trace's events.
    if (file.has_correlations && !flow.to_backward) continue;
    rename(flow.thread);
    file.flows.push_back(flow);
  }
  for (ThreadName& name : batch.names) {
    rename(name.thread);
    file.names.push_back({name.thread, name.of, ids[name.name]});
  }
  trace_.report_.skipped_events += batch.skipped;
  trace_.report_.repaired_events += batch.repaired;
  trace_.report_.ignored_events += batch.ignored;
}

void Assembler::end_source(Source source) {
  File& file = files_.back();
  file.source = std::move(source);
  pair_begins_with_ends(file);
  drop_unstamped_work(file);
  std::erase_if(file.lanes, [](const auto& lane) { return lane.second.empty(); });
  if (file.source.labelled) split_joined_ranks();
  files_.emplace_back();
}

void Assembler::pair_begins_with_ends(File& file) {
  for (auto& [key, slices] : file.lanes) {
    std::vector<RawSlice*> marks;
    Nanos last = std::numeric_limits<Nanos>::min();
    for (RawSlice& slice : slices) {
      if (slice.part != RawSlice::Part::whole) marks.push_back(&slice);
      last = std::max(last, slice.end);
    }
    if (marks.empty()) continue;
    std::ranges::stable_sort(marks, {}, &RawSlice::start);
    std::vector<RawSlice*> open;
    for (RawSlice* mark : marks) {
      if (mark->part == RawSlice::Part::begin) {
        open.push_back(mark);
      } else if (open.empty()) {
        ++trace_.report_.skipped_events;
      } else {
        open.back()->end = mark->start;
        if (open.back()->args == 0) open.back()->args = mark->args;
        open.pop_back();
      }
    }
    for (RawSlice* unclosed : open) unclosed->end = last;
    trace_.report_.repaired_events += std::ssize(open);
    std::erase_if(slices, [](const RawSlice& slice) { return slice.part == RawSlice::Part::end; });
  }
}

/// CUPTI stamps a kernel zero when it has no time for it. A trace may also really start at zero.
void Assembler::drop_unstamped_work(File& file) {
  constexpr Nanos second = 1'000'000'000;
  const auto is_unstamped = [](const RawSlice& slice) {
    return slice.start == 0 && is_gpu_work(slice.kind);
  };
  TimeRange others{std::numeric_limits<Nanos>::max(), 0};
  for (const auto& [key, slices] : file.lanes) {
    for (const RawSlice& slice : slices) {
      if (!is_unstamped(slice)) others = others.joined_with({slice.start, slice.end});
    }
  }
  if (others.end < others.begin || others.begin < second + others.length()) return;
  for (auto& [key, slices] : file.lanes) {
    trace_.report_.skipped_events += static_cast<int64_t>(std::erase_if(slices, is_unstamped));
  }
}

Lane Assembler::describe_lane(const File& file, ThreadKey thread, Role role) const {
  Lane lane{.rank = *file.source.rank,
            .pid = strings_[thread.pid],
            .tid = strings_[thread.tid],
            .gpu = role != Role::host};
  for (const ThreadName& name : file.names) {
    if (name.thread.pid != thread.pid) continue;
    if (name.of == ThreadName::Of::thread && name.thread == thread) lane.name = strings_[name.name];
    if (name.of == (lane.gpu ? ThreadName::Of::process_label : ThreadName::Of::process)) {
      lane.process = strings_[name.name];
    }
  }
  const auto called = [](const char* kind, const std::string& id) {
    return natural_order(id).first == id.size() ? std::string(trimmed(kind + id)) : id;
  };
  if (lane.name.empty()) lane.name = called(lane.gpu ? "stream " : "thread ", lane.tid);
  if (lane.process.empty()) lane.process = called(lane.gpu ? "GPU " : "process ", lane.pid);
  if (role == Role::gpu_scopes && !lane.name.ends_with(" scopes")) lane.name += " scopes";
  return lane;
}

ModuleId Assembler::module_named(std::string_view path) {
  const std::string key(path);
  if (const auto known = module_ids_.find(key); known != module_ids_.end()) return known->second;
  if (std::ranges::count(path, '.') >= deepest_module) {
    throw InputError("the module {:.60}... is nested more than {} deep", path, deepest_module);
  }
  const size_t dot = path.rfind('.');
  const ModuleId parent = dot == std::string::npos ? no_module : module_named(path.substr(0, dot));
  trace_.modules_.push_back({key, parent, trace_.modules_[parent].depth + 1});
  return module_ids_[key] = trace_.modules_.size() - 1;
}

void Assembler::place_lane(Lane lane, const std::vector<RawSlice>& slices, Nanos base_time) {
  Stacking stacking = stack_in_rows(slices, lane.name);
  auto next = static_cast<SliceId>(trace_.size());
  for (const SliceId size : stacking.row_sizes) lane.rows.push_back({next, next += size});
  const auto grow = [&](auto&... columns) { (columns.resize(next), ...); };
  grow(trace_.start_, trace_.end_, trace_.name_, trace_.category_, trace_.module_, trace_.kind_,
       trace_.phase_, trace_.parent_, trace_.args_);
  trace_.launch_.resize(next, no_slice);
  if (has_graph_nodes_) grow(trace_.graph_node_);

  for (Stacking::Place& place : stacking.places) {
    const RawSlice& slice = slices[place.raw];
    const SliceId id = place.id += lane.rows[place.row].first;
    trace_.start_[id] = slice.start + base_time;
    trace_.end_[id] = slice.end + base_time;
    trace_.name_[id] = slice.name;
    trace_.category_[id] = slice.category;
    if (slice.module != 0) trace_.module_[id] = module_named(strings_[slice.module]);
    trace_.kind_[id] = slice.kind;
    trace_.phase_[id] = slice.phase;
    trace_.parent_[id] = place.parent == no_slice ? no_slice : stacking.places[place.parent].id;
    trace_.args_[id] = slice.args;
    if (has_graph_nodes_) trace_.graph_node_[id] = slice.graph_node;
    if (slice.correlation == 0) continue;
    if (slice.kind == Kind::runtime) calls_.emplace_back(slice.correlation, id);
    if (is_gpu_work(slice.kind)) work_.emplace_back(slice.correlation, id);
  }
  trace_.lanes_.push_back(std::move(lane));
}

void Assembler::place_file(File& file) {
  std::vector<std::pair<ThreadKey, Role>> keys;
  keys.reserve(file.lanes.size());
  for (const auto& [key, slices] : file.lanes) keys.push_back(key);
  std::ranges::sort(keys, {}, [&](const auto& key) {
    return std::tuple(key.second != Role::host, natural_order(strings_[key.first.pid]),
                      natural_order(strings_[key.first.tid]), key.second);
  });
  const auto first = static_cast<SliceId>(trace_.size());
  for (const auto& key : keys) {
    file.placed[key.first].push_back(trace_.lanes_.size());
    place_lane(describe_lane(file, key.first, key.second), file.lanes.extract(key).mapped(),
               file.source.base_time);
  }
  const SliceIds slices(first, static_cast<SliceId>(trace_.size()));
  link_by_correlation();
  if (!file.has_correlations) link_by_flows(file);
  if (!file.source.labelled) infer_labels(file, slices);
  file.flows = {};

  if (trace_.ranks_.empty() || trace_.ranks_.back() != file.source.rank) {
    trace_.ranks_.push_back(*file.source.rank);
  }
  trace_.report_.truncated = trace_.report_.truncated || file.source.truncated;
  trace_.report_.dropped_records += file.source.dropped_records;
}

void Assembler::index_longest() {
  for (size_t count = trace_.size(); count >= 16; count /= 16) {
    std::vector<SliceId> level(count / 16);
    for (SliceId index = 0; index < level.size() * 16; ++index) {
      const SliceId slice = trace_.longest_.empty() ? index : trace_.longest_.back()[index];
      SliceId& best = level[index / 16];
      if (index % 16 == 0 || trace_.duration(slice) > trace_.duration(best)) best = slice;
    }
    trace_.longest_.push_back(std::move(level));
  }
}

void Assembler::write_notes() {
  ImportReport& report = trace_.report_;
  const auto note = [&](int64_t count, std::string_view noun, std::string_view what) {
    if (count == 0) return;
    report.notes.push_back(
        fmt::format("{} {}{} {}.", format_count(count), noun, count == 1 ? "" : "s", what));
  };
  if (report.truncated)
    report.notes.emplace_back("The file is cut off; its whole events are shown.");
  note(report.skipped_events, "event", "skipped: unreadable, cut off or without a usable time");
  note(report.repaired_events, "event", "repaired: invalid JSON, or never ended");
  note(report.ignored_events, "event", "not shown: counters and other types without a slice");
  note(report.dropped_records, "record", "dropped by the recorder, whose memory budget was spent");
  note(report.labelled_by_repeat, "GPU event",
       "launched before the recording began, and labelled like the same work one step later");
  std::set<std::pair<int, std::string>> devices;
  for (const Lane& lane : trace_.lanes_) {
    if (trace_.holds_gpu_work(lane)) devices.emplace(lane.rank, lane.pid);
  }
  if (std::ranges::adjacent_find(devices, {}, [](const auto& gpu) { return gpu.first; }) !=
      devices.end()) {
    report.notes.emplace_back(
        "One process uses several GPUs. \"The GPU\" is busy while any of them is.");
  }
  if (!report.why_no_gpu_events.empty()) {
    report.notes.push_back("There are no GPU events: " + report.why_no_gpu_events + ".");
  }
}

Trace Assembler::finish() {
  files_.pop_back();
  settle_ranks();
  const auto reserve = [&](auto&... columns) { (columns.reserve(slice_count_), ...); };
  reserve(trace_.start_, trace_.end_, trace_.name_, trace_.category_, trace_.module_, trace_.kind_,
          trace_.phase_, trace_.parent_, trace_.launch_, trace_.args_);
  for (File& file : files_) place_file(file);
  if (trace_.size() == 0 && trace_.report_.skipped_events > 0 && !trace_.report_.truncated) {
    throw InputError("not a trace: none of its {} entries is an event with a time",
                     format_count(trace_.report_.skipped_events));
  }
  trace_.metadata_ = files_.front().source.metadata;
  trace_.report_.why_no_gpu_events = files_.front().source.why_no_gpu_events;
  trace_.strings_.assign(strings_.all().begin(), strings_.all().end());
  trace_.arg_store_ = std::make_shared<ArgStore>(std::move(args_));
  if (trace_.size() > 0) {
    trace_.range_ = {std::ranges::min(trace_.start_), std::ranges::max(trace_.end_)};
  }
  index_gpu_work();
  index_longest();
  find_steps();
  write_notes();
  return std::move(trace_);
}

}  // namespace reprise::trace
