#pragma once

#include "trace/findings.h"
#include "trace/graphs.h"

namespace reprise::trace {

/// Why a trace's steps take as long as they do. Without marked steps, all its GPU work is one.
struct Diagnosis {
  /// "GPU", "launch", "host", "wait", "input", "sync", "copy", "allocation", "communication" or
  /// "mixed".
  std::string_view bound;
  std::string verdict;
  Nanos step_time = 0;  ///< Of the median step.
  /// That step's GPU work back to back, plus the waits that a graph leaves. Only if it would help.
  std::optional<Nanos> replay_estimate;
  std::vector<Finding> findings;
};

struct Answers {
  Summary summary;
  Diagnosis diagnosis;
  std::vector<GraphFigures> graphs;
};

/// A range limits the summary. The diagnosis is then of the steps in it, or else of the range.
Answers answers_about(const Trace& trace, std::optional<TimeRange> range = {});

}  // namespace reprise::trace
