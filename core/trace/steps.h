#pragma once

#include <optional>
#include <span>

#include "trace/summary.h"

namespace reprise::trace {

/// See StepFigures::window.
TimeRange step_window(const Trace& trace, size_t step);
StepFigures step_figures(const Trace& trace, size_t step);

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
