// Stands in for the rest of this folder in a build without CUDA.

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "base/error.h"
#include "graph/collectives.h"
#include "graph/device.h"

namespace reprise::graph {

GpuSearch find_gpu(int /*index*/) {
  return {{"GPU", run::Finding::Level::note, "no CUDA device",
           "This build has no CUDA. With an NVIDIA GPU, run packaging/quickstart again."}};
}

std::vector<run::Finding> examine_gpu_software() {
  return {{"Driver", run::Finding::Level::note, "not used by a build without CUDA"},
          {"CUPTI", run::Finding::Level::note, "not used; recordings show the CPU's operators"}};
}

c10::intrusive_ptr<c10d::Backend> gpu_collectives(const c10::intrusive_ptr<c10d::Store>& /*store*/,
                                                  int /*rank*/, int /*size*/) {
  throw Error("this build has no CUDA");
}

}  // namespace reprise::graph
