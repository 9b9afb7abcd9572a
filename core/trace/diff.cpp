#include "trace/diff.h"

#include <cmath>
#include <map>

#include "trace/steps.h"

namespace reprise::trace {
namespace {

/// A rank's steps, as far as they lie in `range`, with the share of each that does.
std::vector<std::pair<TimeRange, double>> steps_in(const Trace& trace, int rank,
                                                   std::optional<TimeRange> range) {
  std::vector<std::pair<TimeRange, double>> parts;
  for (size_t index = 0; index < trace.steps().size(); ++index) {
    if (trace.steps()[index].rank != rank || !step_counts(trace, index, range.has_value()))
      continue;
    const TimeRange window = step_window(trace, index);
    const TimeRange part = window.clipped_to(range.value_or(window));
    if (!part.empty()) parts.emplace_back(part, Summary::share(part.length(), window.length()));
  }
  return parts;
}

Nanos mean_of(Nanos total, double steps) {
  return std::llround(static_cast<double>(total) / steps);
}

class ChangeTable {
 public:
  template <typename Row>
  void add(const std::vector<Row>& rows, std::string Row::* name, double steps, bool is_after) {
    for (const Row& row : rows) {
      Change& change = changes_[row.*name];
      (is_after ? change.after : change.before) = mean_of(row.total, steps);
      (is_after ? change.count_after : change.count_before) =
          static_cast<double>(row.count) / steps;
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
  const TimeRange inside = trace.range().clipped_to(range.value_or(trace.range()));
  std::optional<TimeRange> all;
  double covered = 0;
  for (const int rank : trace.ranks()) {
    auto parts = steps_in(trace, rank, range);
    if (parts.empty()) {
      const std::optional<StepFigures> span = span_figures(trace, rank, range);
      parts = {{span ? span->window : inside, 1}};
    }
    double own = 0;
    for (const auto& [part, share] : parts) {
      all = all.value_or(part).joined_with(part);
      own += share;
      length += part.length();
      breakdown += break_down(trace, part, activity_in(trace, part, rank));
    }
    covered += std::max(own, 1.0);
  }
  steps = std::max(covered, 1.0);
  summary = summarize(trace, all);
}

Diff diff(const MeanStep& before, const MeanStep& after) {
  Diff result{before.steps, after.steps};
  result.step.push_back(
      {"step", mean_of(before.length, before.steps), mean_of(after.length, after.steps)});
  for (const BreakdownPart& part : breakdown_parts) {
    if (before.summary.host_only && after.summary.host_only) break;
    result.step.push_back({std::string(part.name),
                           mean_of(before.breakdown.*part.time, before.steps),
                           mean_of(after.breakdown.*part.time, after.steps)});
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
