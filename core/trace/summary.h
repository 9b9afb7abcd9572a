#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "trace/trace.h"

namespace reprise::trace {

/// All kernels of one name.
struct KernelRow {
  std::string name;
  StringId name_id = 0;
  int64_t count = 0;
  Nanos total = 0;
  Nanos shortest = 0;
  Nanos longest = 0;
  double share = 0;            ///< Of the table's total, from 0 to 1.
  SliceId example = no_slice;  ///< The longest one.

  Nanos mean() const { return count == 0 ? 0 : total / count; }
};

/// A module with all that lies below it. Each row's parent has a row too, before it.
struct ModuleRow {
  std::string path;
  ModuleId module = no_module;
  int64_t count = 0;
  Nanos total = 0;
  Nanos self = 0;  ///< Without its children.
  Nanos forward = 0;
  Nanos backward = 0;
  double share = 0;  ///< Of `Summary::work`, from 0 to 1.
};

/// Where a stretch of the GPU's time went. The six parts add up to it, since time in which several
/// things run counts for the first of compute, communication and memory.
struct Breakdown {
  Nanos compute = 0;
  Nanos communication = 0;
  Nanos memory = 0;        ///< Copies and fills.
  Nanos idle_launch = 0;   ///< The host had not yet launched the next work.
  Nanos idle_sync = 0;     ///< The same, after the host had stopped to wait for the GPU.
  Nanos idle_between = 0;  ///< The next work was already queued.

  Nanos busy() const { return compute + communication + memory; }
  Nanos idle() const { return idle_launch + idle_sync + idle_between; }
  Nanos total() const { return busy() + idle(); }
  Breakdown& operator+=(const Breakdown& other);
};

struct BreakdownPart {
  std::string_view key;  ///< In JSON and CSV.
  std::string_view name;
  Nanos Breakdown::* time;
};
inline constexpr auto breakdown_parts = std::to_array<BreakdownPart>({
    {"compute_ns", "compute", &Breakdown::compute},
    {"memory_ns", "copies", &Breakdown::memory},
    {"communication_ns", "communication", &Breakdown::communication},
    {"idle_launch_ns", "idle: launch", &Breakdown::idle_launch},
    {"idle_sync_ns", "idle: sync", &Breakdown::idle_sync},
    {"idle_between_ns", "idle: between", &Breakdown::idle_between},
});

struct StepFigures {
  size_t step = 0;  ///< An index into `Trace::steps()`.
  int64_t number = 0;
  int rank = 0;
  /// The step as the GPU saw it: from when the previous step was over on both host and GPU until
  /// this one is. Its length is the step time, also where the host runs ahead.
  TimeRange window;
  Breakdown breakdown;  ///< Of `window`.
  int64_t gpu_events = 0;
  int64_t launch_calls = 0;    ///< Host calls that launch GPU work. A graph launch is one.
  int64_t graph_launches = 0;  ///< Those among them that replay a graph.

  /// Whether graphs launch most of its work.
  bool replays() const { return graph_launches > 0 && 2 * launch_calls < gpu_events; }
};

struct GpuActivity;
/// Sees what a step's figures were worked out from, which is too large to keep.
using StepVisitor = std::function<void(const StepFigures&, const GpuActivity&)>;

struct Summary {
  int64_t gpu_events = 0;  ///< Kernels, copies and fills.
  Nanos gpu_span = 0;      ///< Their last end minus their first start.
  Nanos gpu_busy = 0;      ///< The union of their intervals, all devices together.
  int64_t launch_calls = 0;
  int64_t graph_launches = 0;

  /// True for a trace with no GPU events. What follows is then about the operators' own time.
  bool host_only = false;
  Nanos work = 0;                             ///< The sum of the kernels' durations.
  Nanos work_with_module = 0;                 ///< The part of it that carries a module,
  Nanos work_labelled = 0;                    ///< and that carries a module or a phase.
  std::array<Nanos, phase_count> by_phase{};  ///< Indexed by Phase.
  std::vector<ModuleRow> modules;             ///< Largest first.

  std::vector<KernelRow> kernels;    ///< Largest first.
  std::vector<KernelRow> operators;  ///< By their own time, largest first. Only if `host_only`.
  std::vector<StepFigures> steps;    ///< Those that the range touches, whole.

  const std::vector<KernelRow>& work_rows() const { return host_only ? operators : kernels; }
  double busy_share() const { return share(gpu_busy, gpu_span); }
  double module_share() const { return share(work_with_module, work); }
  double labelled_share() const { return share(work_labelled, work); }

  static double share(Nanos part, Nanos whole) {
    return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
  }
};

/// Slices count with the part of them that lies in `range`. Takes time in proportion to those.
Summary summarize(const Trace& trace, std::optional<TimeRange> range = {},
                  const StepVisitor& visit = {});

}  // namespace reprise::trace
