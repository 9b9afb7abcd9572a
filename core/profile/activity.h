#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "profile/scope.h"

namespace reprise::profile {

/// The one clock of a recording.
trace::Nanos now();

/// A kernel, copy or fill on the GPU, or a call of its runtime.
struct Activity {
  trace::Kind kind = trace::Kind::kernel;
  std::string name;
  trace::Nanos start = 0;
  trace::Nanos end = 0;
  uint64_t correlation = 0;
  int64_t lane = 0;  ///< The stream, or the thread of a call.
  uint32_t graph_id = 0;
  uint64_t graph_node_id = 0;
  std::optional<Label> label;  ///< Of a graph's node, from its capture.
  std::array<int, 3> grid{};
  std::array<int, 3> block{};
  int64_t bytes = 0;
};

struct ActivityLog {
  int device = 0;
  std::vector<Activity> activities;
  int64_t dropped = 0;
  std::string problem;  ///< Why there are none.
};

/// Tells what a GPU did between two calls.
class ActivitySource {
 public:
  virtual ~ActivitySource() = default;
  virtual void start(size_t memory_budget) = 0;
  /// Called once the GPU is idle.
  virtual ActivityLog stop() = 0;
};

}  // namespace reprise::profile
