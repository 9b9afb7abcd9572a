#pragma once

#include <array>

#include "base/error.h"
#include "graph/device.h"
#include "ops/optimizer_layout.h"
#include "run/event.h"

namespace reprise::train {

struct StepResult {
  run::StepEvent event;
  bool halted = false;  ///< By a loss or a gradient that is not finite.
};

class Diverged : public Error {
 public:
  using Error::Error;
};

/// Throws Diverged, which names the step, if it was halted.
void require_finite(const StepResult& result);

/// Lets the host run a few steps ahead of the device. Each step in flight has its own staging
/// memory and its own copy of the result.
class Pipeline {
 public:
  explicit Pipeline(graph::Device& device);

  /// Waits for the oldest step if too many are in flight.
  void begin_step();
  at::Tensor staging(at::IntArrayRef shape, at::ScalarType type);
  void end_step(const run::StepEvent& event, const at::Tensor& control);

  /// The steps that have finished since the last call.
  std::vector<StepResult> collect();
  /// The same after waiting for all. What happens until the next step is not counted as its time.
  std::vector<StepResult> drain();

 private:
  static constexpr int64_t most_in_flight = 4;

  struct Slot {
    std::vector<at::Tensor> staged;
    size_t used = 0;
    at::Tensor control;
    std::unique_ptr<graph::Marker> end;
    run::StepEvent event;
  };

  /// One more than are in flight: a step is timed from the end of the one before.
  Slot& slot(int64_t number) { return slots_[number % slots_.size()]; }
  void retire();

  graph::Device& device_;
  std::array<Slot, most_in_flight + 1> slots_;
  int64_t issued_ = 1;
  int64_t retired_ = 1;
  bool drained_ = true;
  std::vector<StepResult> finished_;
};

}  // namespace reprise::train
