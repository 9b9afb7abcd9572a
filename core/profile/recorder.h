#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "profile/activity.h"

namespace reprise::profile {

/// What a Recorder saw. Plain data, for any thread.
struct Recording {
  struct HostSlice {
    std::string name;
    trace::Kind kind = trace::Kind::op;
    trace::Nanos start = 0;
    trace::Nanos end = 0;
    Label label;
  };
  struct LabelChange {
    trace::Nanos time = 0;
    Label label;
  };

  int64_t thread = 0;
  std::vector<HostSlice> host;
  std::vector<LabelChange> label_changes;
  std::vector<trace::TimeRange> between_steps;  ///< What starts in these is left out.
  std::vector<std::string> module_paths;
  ActivityLog gpu;
};

/// Joins kernels to their labels.
trace::Trace to_trace(const Recording& recording, const std::string& device_name);

/// Records this thread's operators and scopes, and the GPU's activity, while it lives.
class Recorder {
 public:
  static constexpr size_t default_budget = 256'000'000;

  /// The host's records and the GPU's each get `memory_budget`; what does not fit is counted.
  explicit Recorder(ActivitySource& source, size_t memory_budget = default_budget);
  ~Recorder();

  /// Work between one step and the next, such as a validation, stays out of the trace.
  void begin_step(int64_t number);
  void end_step();
  /// Called once, when the GPU is idle.
  Recording finish();

 private:
  class HostLog;
  std::unique_ptr<HostLog> host_;
  ActivitySource& source_;
};

}  // namespace reprise::profile
