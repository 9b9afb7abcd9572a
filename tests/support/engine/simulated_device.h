#pragma once

#include "graph/cpu_device.h"

namespace reprise::testing {

/// A CPU whose graphs behave as CUDA's do. Capture changes nothing and leaves garbage in its
/// outputs; a replay repeats the captured calls with the same tensors and the same scalars.
class SimulatedDevice final : public graph::CpuDevice, private graph::Backend {
 public:
  SimulatedDevice() : CpuDevice({.found = "a simulated device"}) {}
  ~SimulatedDevice() override;

  graph::Backend* backend() override { return this; }
  bool is_lost() override { return lost; }

  bool lost = false;

 private:
  class CallList;

  std::unique_ptr<graph::Graph> capture(const std::function<void()>& work) override;
  void reset() override;

  int graphs_ = 0;
  bool capturing_ = false;
  bool needs_reset_ = false;
};

}  // namespace reprise::testing
