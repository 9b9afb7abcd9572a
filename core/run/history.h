#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "run/event.h"
#include "run/run_link.h"

namespace reprise::run {

/// What a run's events add up to. Live and finished runs are shown from this alone.
struct History {
  std::optional<StartEvent> start;
  std::vector<StepEvent> steps;
  std::vector<GraphEvent> graph_changes;
  std::vector<EvalEvent> evaluations;
  std::vector<RecordingEvent> recordings;
  std::vector<CompareEvent> comparisons;
  std::vector<CheckEvent> checks;
  std::vector<NoticeEvent> notices;
  std::vector<CheckpointEvent> checkpoints;
  ShapesEvent shapes;
  ControlEvent control;
  std::optional<EndEvent> end;  ///< Missing while the run goes on, or if it was killed.

  int64_t damaged_lines = 0;
  int64_t starts = 0;   ///< When this rises, the lists above may have become shorter.
  uint64_t offset = 0;  ///< Of the next event to read.

  void apply(const Event& event);

  /// Applies the next page of `link` and returns it.
  EventPage catch_up(RunLink& link);

  int64_t step() const;
  /// The median time of the latest steps that ran in the latest mode; 0 before the first.
  double recent_ms() const;
  double items_per_second() const;
  double seconds_left() const;
};

/// All that a run folder has so far. Throws InputError.
History read_history(const std::filesystem::path& folder);

/// "Replaying, 2 shapes", "Eager: no CUDA device".
std::string describe_graph_state(const GraphEvent& graph, const ShapesEvent& shapes);

}  // namespace reprise::run
