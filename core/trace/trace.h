#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::trace {

using Nanos = int64_t;  ///< A duration, or a time on the trace's own clock (often the epoch).
using SliceId = uint32_t;
using LaneId = uint32_t;
using StringId = uint32_t;  ///< 0 is the empty string.
using ModuleId = uint32_t;
using SliceIds = std::ranges::iota_view<SliceId, SliceId>;

inline constexpr SliceId no_slice = std::numeric_limits<SliceId>::max();
inline constexpr ModuleId no_module = 0;

/// From `begin` up to, but without, `end`.
struct TimeRange {
  Nanos begin = 0;
  Nanos end = 0;

  Nanos length() const { return end - begin; }
  Nanos middle() const { return begin + length() / 2; }
  bool empty() const { return end <= begin; }
  bool contains(Nanos time) const { return begin <= time && time < end; }
  /// Empty, but never of negative length, if the two do not meet.
  TimeRange clipped_to(TimeRange other) const {
    const Nanos first = std::max(begin, other.begin);
    return {first, std::max(first, std::min(end, other.end))};
  }
  TimeRange joined_with(TimeRange other) const {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  bool operator==(const TimeRange&) const = default;
};

enum class Kind : uint8_t {
  other,
  op,              ///< A PyTorch operator on the host.
  annotation,      ///< A named scope on the host: a step, a phase or a `record_function`.
  python,          ///< A Python frame.
  runtime,         ///< A call of the GPU's runtime or driver.
  gpu_annotation,  ///< A scope or a wait drawn beside a stream. It is not GPU work.
  instant,         ///< A mark with no duration.
  kernel,
  communication,  ///< A kernel of NCCL or RCCL.
  memcpy,
  memset,
};

enum class Phase : uint8_t { none, prepare, forward, loss, backward, reduce, update };
inline constexpr size_t phase_count = 7;

constexpr bool is_gpu_work(Kind kind) { return kind >= Kind::kernel; }
constexpr bool is_kernel(Kind kind) { return kind == Kind::kernel || kind == Kind::communication; }

std::string_view to_string(Kind kind);
std::string_view to_string(Phase phase);        ///< Empty for `none`.
Phase phase_named(std::string_view name);       ///< `none` for any other text.
std::string short_name(std::string_view name);  ///< A kernel's name without types and arguments.

/// Slices that do not overlap, with consecutive ids in the order of time.
struct Row {
  SliceId first = 0;
  SliceId last = 0;  ///< One past the end.

  SliceIds slices() const { return SliceIds(first, last); }
  bool holds(SliceId slice) const { return first <= slice && slice < last; }
};

/// A host thread or a GPU stream. Lanes are sorted by rank, with host threads first.
struct Lane {
  std::string name;     ///< "thread 41 (python)", "stream 7"
  std::string process;  ///< "python", "GPU 0"
  int rank = 0;
  std::string pid;  ///< As in the file, which may use numbers or text. The device of a stream.
  std::string tid;
  bool gpu = false;
  bool launches = false;  ///< A thread that launches GPU work.
  /// Never empty. A slice lies below those that contain it, in the first row that has room, so
  /// slices that partly overlap are in different rows.
  std::vector<Row> rows;

  SliceIds slices() const { return SliceIds(rows.front().first, rows.back().last); }
};

/// A node of the tree of dotted module paths. A parent's id is smaller than its children's.
struct Module {
  std::string path;  ///< "model.layers.0.self_attn"; empty for `no_module`, which is the root.
  ModuleId parent = no_module;
  int depth = 0;  ///< 1 for "model".

  std::string_view name() const { return std::string_view(path).substr(path.rfind('.') + 1); }
};

/// One `ProfilerStep#N` of one rank. Steps are sorted by rank, then by time.
struct Step {
  int64_t number = 0;
  int rank = 0;
  SliceId slice = no_slice;
  TimeRange host;
  /// Spans the GPU work launched during `host`, which can run several steps later. Empty if none.
  TimeRange gpu;
  /// Until then the GPU still ran what was launched before the recording. Else `host.begin`.
  Nanos backlog_end = 0;

  TimeRange range() const { return gpu.empty() ? host : host.joined_with(gpu); }
};

/// What to draw for one slice, or for a run of slices that are too thin to tell apart.
struct Block {
  TimeRange range;
  SliceId first = 0;
  uint32_t count = 1;
  SliceId longest = 0;  ///< The one to take the colour from; of many, one of the longest.
};

struct Arg {
  std::string key;
  std::string value;  ///< A string without its quotes, anything else as JSON.

  bool operator==(const Arg&) const = default;
};

/// What did not arrive as it was meant to.
struct ImportReport {
  int64_t skipped_events = 0;      ///< Unreadable, cut off or without a usable time.
  int64_t repaired_events = 0;     ///< Loaded after mending their JSON or closing them.
  int64_t ignored_events = 0;      ///< Valid, but of a type that is not shown, such as counters.
  int64_t dropped_records = 0;     ///< Lost by the recorder.
  int64_t labelled_by_repeat = 0;  ///< GPU work without a launch, labelled like its repetition.
  bool truncated = false;
  std::string why_no_gpu_events;   ///< The recorder's reason, if it gave one.
  std::vector<std::string> notes;  ///< One sentence for each of the above, to show the user.
};

class ArgStore;

/// An immutable recording, which any number of threads may read.
class Trace {
 public:
  size_t size() const { return start_.size(); }
  SliceIds slices() const { return SliceIds(0, static_cast<SliceId>(size())); }
  /// From the first start to the last end.
  TimeRange range() const { return range_; }

  Nanos start(SliceId slice) const { return start_[slice]; }
  Nanos end(SliceId slice) const { return end_[slice]; }
  Nanos duration(SliceId slice) const { return end_[slice] - start_[slice]; }
  TimeRange range(SliceId slice) const { return {start_[slice], end_[slice]}; }
  Kind kind(SliceId slice) const { return kind_[slice]; }
  Phase phase(SliceId slice) const { return phase_[slice]; }
  StringId name_id(SliceId slice) const { return name_[slice]; }
  const std::string& name(SliceId slice) const { return strings_[name_[slice]]; }
  const std::string& category(SliceId slice) const { return strings_[category_[slice]]; }
  ModuleId module_id(SliceId slice) const { return module_[slice]; }
  const std::string& module_path(SliceId slice) const { return modules_[module_[slice]].path; }
  /// The graph's id in the upper 32 bits and the node's in the lower; 0 outside a graph.
  uint64_t graph_node(SliceId slice) const { return graph_node_.empty() ? 0 : graph_node_[slice]; }

  /// Whether it is a stream's kernels, copies and fills; a lane never mixes those with others.
  bool holds_gpu_work(const Lane& lane) const { return is_gpu_work(kind(lane.rows.front().first)); }
  LaneId lane_of(SliceId slice) const;
  int rank_of(SliceId slice) const { return lanes_[lane_of(slice)].rank; }
  /// The innermost slice of the same lane that contains this one, or `no_slice`.
  SliceId parent(SliceId slice) const { return parent_[slice]; }
  /// The runtime call that launched this GPU work, or `no_slice`.
  SliceId launch_of(SliceId slice) const { return launch_[slice]; }
  /// The GPU work of a runtime call, in the order of time. A graph launch has many.
  std::span<const SliceId> launched_by(SliceId call) const;
  /// An index into `steps()`. GPU work belongs to the step that launched it.
  std::optional<size_t> step_of(SliceId slice) const;

  /// Args are kept compressed; these inflate a block of them, so they are for a few slices at a
  /// time.
  std::vector<Arg> args(SliceId slice) const;
  std::string args_json(SliceId slice) const;  ///< An object, or nothing.

  const std::vector<Lane>& lanes() const { return lanes_; }
  const std::vector<std::string>& strings() const { return strings_; }  ///< By StringId.
  const std::vector<Module>& modules() const { return modules_; }       ///< By ModuleId.
  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<int>& ranks() const { return ranks_; }
  /// Every kernel, copy and fill, in the order of their starts.
  std::span<const SliceId> gpu_work() const { return gpu_work_; }
  const ImportReport& report() const { return report_; }
  /// The file's other top-level members, such as `deviceProperties`. Every value is JSON.
  const std::vector<Arg>& metadata() const { return metadata_; }

  /// Whether `module` is `ancestor` or lies below it.
  bool is_within(ModuleId module, ModuleId ancestor) const;

  /// The slices of a row that overlap `range` or, having no duration, lie in it. O(log n).
  SliceIds overlapping(Row row, TimeRange range) const;
  /// Appends what to draw of a row when a pixel spans `resolution`. Slices at least that long stand
  /// alone; shorter ones that start within `resolution` of the first of them are merged. The cost
  /// follows the pixels, not the slices.
  void append_blocks(Row row, TimeRange range, Nanos resolution, std::vector<Block>& blocks) const;
  /// The slices whose name or module path holds `text`, in any letter case, in the order of time.
  std::vector<SliceId> search(std::string_view text) const;

 private:
  friend class Assembler;
  friend class ArgCursor;

  SliceId longest_between(SliceId first, SliceId last) const;

  std::vector<Nanos> start_, end_;
  std::vector<StringId> name_, category_;
  std::vector<ModuleId> module_;
  std::vector<Kind> kind_;
  std::vector<Phase> phase_;
  std::vector<SliceId> parent_, launch_;
  std::vector<uint64_t> graph_node_, args_;

  std::vector<SliceId> gpu_work_;
  std::vector<SliceId> by_launch_;             ///< Linked GPU work, sorted by its launch.
  std::vector<std::vector<SliceId>> longest_;  ///< Level n: the longest of each 16^(n+1) slices.

  TimeRange range_;
  std::vector<Lane> lanes_;
  std::vector<std::string> strings_{""};
  std::vector<Module> modules_{Module{}};
  std::vector<Step> steps_;
  std::vector<int> ranks_;
  std::shared_ptr<const ArgStore> arg_store_;
  ImportReport report_;
  std::vector<Arg> metadata_;
};

}  // namespace reprise::trace
