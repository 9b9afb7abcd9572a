#pragma once

#include <cuda_runtime_api.h>

/// What kernels need of their surroundings. They take pointers, so that nvcc never has to read
/// LibTorch's headers.
namespace reprise::cuda {

cudaStream_t current_stream();
/// Throws as LibTorch does.
void check(cudaError_t status);

int multiprocessors();
/// The compute capability that the running kernels were compiled for, such as 80. It can be lower
/// than the GPU's.
int compiled_capability();

}  // namespace reprise::cuda
