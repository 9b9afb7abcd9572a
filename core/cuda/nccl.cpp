#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "graph/collectives.h"

namespace reprise::graph {

c10::intrusive_ptr<c10d::Backend> gpu_collectives(const c10::intrusive_ptr<c10d::Store>& store,
                                                  int rank, int size) {
  // Reprise watches the ranks itself. LibTorch's watchdog would end the program, window and all.
  ::setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0", 0);
  ::setenv("TORCH_NCCL_ENABLE_MONITORING", "0", 0);
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size);
}

}  // namespace reprise::graph
