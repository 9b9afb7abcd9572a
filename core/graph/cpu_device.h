#pragma once

#include "graph/device.h"

namespace reprise::graph {

class CpuDevice : public Device, private profile::ActivitySource {
 public:
  explicit CpuDevice(run::Finding why_no_gpu) : why_no_gpu_(std::move(why_no_gpu)) {}

  at::Device where() const override { return at::kCPU; }
  std::string name() const override { return "CPU"; }
  at::ScalarType best_precision() const override { return at::kFloat; }
  at::Generator generator() override;

  Backend* backend() override { return nullptr; }
  run::Finding why_no_graphs() const override { return why_no_gpu_; }
  profile::ActivitySource& activity() override { return *this; }

  std::unique_ptr<Marker> make_marker() override;
  at::Tensor staging_bytes(int64_t count) override;
  int64_t reserved_bytes() override;
  int64_t free_bytes() override;
  void release_cached_memory() override {}
  bool is_lost() override { return false; }

 private:
  void start(size_t /*memory_budget*/) override {}
  profile::ActivityLog stop() override { return {.problem = why_no_gpu_.found}; }

  run::Finding why_no_gpu_;
};

}  // namespace reprise::graph
