#pragma once

#include <string>
#include <vector>

#include "trace/summary.h"

namespace reprise::trace {

/// Times and counts are means for one step.
struct Change {
  std::string name;
  Nanos before = 0;
  Nanos after = 0;
  double count_before = 0;
  double count_after = 0;

  Nanos difference() const { return after - before; }
};

/// One side of a diff: a trace, or a range of it, reduced to its mean step.
struct MeanStep {
  explicit MeanStep(const Trace& trace, std::optional<TimeRange> range = {});

  Summary summary;
  /// What the sums are divided by: the steps covered on all ranks. A range shorter than a step, or
  /// a trace without steps, counts as one for each rank.
  double steps = 1;
  Nanos length = 0;  ///< Summed over the ranks.
  Breakdown breakdown;
};

struct Diff {
  double steps_before = 0;
  double steps_after = 0;
  std::vector<Change> step;  ///< Its time, and then the parts of its Breakdown.
  /// Both with the largest change first. Modules count their children, and kernels are operators
  /// where there is no GPU.
  std::vector<Change> modules, kernels;
};

Diff diff(const MeanStep& before, const MeanStep& after);

}  // namespace reprise::trace
