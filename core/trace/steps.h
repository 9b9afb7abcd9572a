#pragma once

#include <optional>
#include <span>

#include "trace/summary.h"

namespace reprise::trace {

/// See StepFigures::window.
TimeRange step_window(const Trace& trace, size_t step);
StepFigures step_figures(const Trace& trace, size_t step, const StepVisitor& visit = {});

/// The same for a range, or else for all of a rank's GPU work, as one step. Nothing without a GPU.
std::optional<StepFigures> span_figures(const Trace& trace, int rank,
                                        std::optional<TimeRange> range = {},
                                        const StepVisitor& visit = {});
/// Whether medians and means take it in. They leave out the stub that a profiler leaves when the
/// loop ends before it does and, unless the user chose a range, a slow first step.
bool step_counts(const Trace& trace, size_t step, bool is_range_chosen);

/// A rank's kernels, copies and fills that overlap `range`, in the order of their starts.
std::vector<SliceId> gpu_work_in(const Trace& trace, TimeRange range, std::optional<int> rank);

/// A stretch in which a rank's GPU runs nothing.
struct Gap {
  TimeRange range;
  Nanos launched = 0;       ///< Until then the GPU waited for the host. Lies in `range`.
  SliceId next = no_slice;  ///< The work that ends it; none at the end of the window.
  SliceId sync = no_slice;  ///< The call in which the host had let the GPU run dry, if any.
};

/// What a rank's GPU does in a window, in the order of time.
struct GpuActivity {
  std::vector<SliceId> work;
  std::vector<Gap> gaps;
};
/// Empty for a trace without GPU work.
GpuActivity activity_in(const Trace& trace, TimeRange window, int rank);
Breakdown break_down(const Trace& trace, TimeRange window, const GpuActivity& activity);

inline bool name_has(const Trace& trace, SliceId slice, std::string_view text) {
  return trace.name(slice).contains(text);
}
inline bool is_graph_launch(std::string_view call) { return call.contains("GraphLaunch"); }

/// The step of median length, which a first look should show. Nothing if there are no steps.
std::optional<size_t> typical_step(const Trace& trace);

struct Launches {
  int64_t calls = 0;
  int64_t of_graphs = 0;
};
Launches count_launches(const Trace& trace, std::span<const SliceId> work);

/// The union of ranges that come in the order of their starts.
class Coverage {
 public:
  void add(TimeRange range) {
    length_ += std::max<Nanos>(range.end - std::max(range.begin, end_), 0);
    end_ = std::max(end_, range.end);
  }
  Nanos length() const { return length_; }
  Nanos end() const { return end_; }

 private:
  Nanos length_ = 0;
  Nanos end_ = -(Nanos{1} << 62);
};

/// Visits the slices of the GPU's lanes, or of the host's, that overlap `range`.
template <typename Visit>
void for_each_slice(const Trace& trace, TimeRange range, std::optional<int> rank, bool gpu,
                    Visit visit) {
  for (const Lane& lane : trace.lanes()) {
    if (lane.gpu != gpu || rank.value_or(lane.rank) != lane.rank) continue;
    for (const Row row : lane.rows) {
      for (const SliceId slice : trace.overlapping(row, range)) visit(slice);
    }
  }
}

}  // namespace reprise::trace
