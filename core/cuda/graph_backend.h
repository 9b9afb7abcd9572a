#pragma once

#include <c10/core/Allocator.h>

#include "cuda/cupti_source.h"
#include "graph/device.h"

namespace reprise::cuda {

/// Captures CUDA graphs on the current stream, which must not be the default one.
class GraphBackend final : public graph::Backend {
 public:
  GraphBackend(c10::DeviceIndex device, CuptiSource& labels);

  std::unique_ptr<graph::Graph> capture(const std::function<void()>& work) override;
  void reset() override;

 private:
  void repair(const at::Generator& before);

  c10::DeviceIndex device_;
  CuptiSource& labels_;
  c10::MempoolId_t pool_;
};

}  // namespace reprise::cuda
