#include "trace/diff.h"

#include <cmath>
#include <map>

#include "trace/steps.h"

namespace reprise::trace {
namespace {

/// From a rank's first step to its last or, without steps, its GPU work or else all of the trace.
TimeRange stretch_of(const Trace& trace, int rank) {
  std::optional<TimeRange> all;
  for (size_t index = 0; index < trace.steps().size(); ++index) {
    const Step& step = trace.steps()[index];
    if (step.rank != rank || (step.gpu.empty() && !trace.gpu_work().empty())) continue;
    const TimeRange window = step_window(trace, index);
    all = all.value_or(window).joined_with(window);
  }
  if (all) return *all;
  const std::optional<StepFigures> span = span_figures(trace, rank);
  return span ? span->window : trace.range();
}

int64_t steps_covered(const Trace& trace, int rank, TimeRange range) {
  double covered = 0;
  for (size_t index = 0; index < trace.steps().size(); ++index) {
    if (trace.steps()[index].rank != rank) continue;
    const TimeRange window = step_window(trace, index);
    covered += Summary::share(window.clipped_to(range).length(), window.length());
  }
  return std::max<int64_t>(std::llround(covered), 1);
}

class ChangeTable {
 public:
  template <typename Row>
  void add(const std::vector<Row>& rows, std::string Row::*name, int64_t steps, bool is_after) {
    for (const Row& row : rows) {
      Change& change = changes_[row.*name];
      (is_after ? change.after : change.before) = row.total / steps;
      (is_after ? change.count_after : change.count_before) = Summary::share(row.count, steps);
    }
  }

  std::vector<Change> largest_first() {
    std::vector<Change> rows;
    for (auto& [name, change] : changes_) {
      change.name = name;
      rows.push_back(change);
    }
    std::ranges::stable_sort(rows, std::greater(),
                             [](const Change& change) { return std::abs(change.difference()); });
    return rows;
  }

 private:
  std::map<std::string, Change> changes_;
};

}  // namespace

MeanStep::MeanStep(const Trace& trace, std::optional<TimeRange> range) {
  std::optional<TimeRange> all;
  int64_t covered = 0;
  for (const int rank : trace.ranks()) {
    const TimeRange own = range ? range->clipped_to(trace.range()) : stretch_of(trace, rank);
    all = all.value_or(own).joined_with(own);
    covered += steps_covered(trace, rank, own);
    length += own.length();
    if (!trace.gpu_work().empty()) breakdown += break_down(trace, own, rank);
  }
  steps = std::max<int64_t>(covered, 1);
  summary = summarize(trace, {.range = all});
}

Diff diff(const MeanStep& before, const MeanStep& after) {
  Diff result{before.steps, after.steps};
  result.step.push_back({"step", before.length / before.steps, after.length / after.steps});
  for (const BreakdownPart& part : breakdown_parts) {
    if (before.summary.host_only && after.summary.host_only) break;
    result.step.push_back({std::string(part.name), before.breakdown.*part.time / before.steps,
                           after.breakdown.*part.time / after.steps});
  }
  ChangeTable modules;
  ChangeTable kernels;
  for (const bool is_after : {false, true}) {
    const MeanStep& side = is_after ? after : before;
    modules.add(side.summary.modules, &ModuleRow::path, side.steps, is_after);
    kernels.add(side.summary.work_rows(), &KernelRow::name, side.steps, is_after);
  }
  result.modules = modules.largest_first();
  result.kernels = kernels.largest_first();
  return result;
}

}  // namespace reprise::trace
