#pragma once

#include "cuda/runtime.h"

namespace reprise::cuda {

constexpr int threads = 256;
/// What every GPU from capability 80 on grants a block.
constexpr int most_shared_bytes = 96 << 10;

struct Grid {
  dim3 blocks;
  dim3 block = threads;
  size_t shared_bytes = 0;
};

/// From capability 90 on, the kernel is set up while the one before it still runs, which saves
/// about a microsecond. It therefore has to call `await_earlier_kernels`.
template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
  if (grid.blocks.x * grid.blocks.y * grid.blocks.z == 0) return;
  if (grid.shared_bytes > 32 << 10) {
    // Always the most, since graphs rely on it later.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               most_shared_bytes));
  }
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid.blocks,      grid.block, grid.shared_bytes,
                                  current_stream(), &early,     compiled_capability() >= 90};
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace reprise::cuda
