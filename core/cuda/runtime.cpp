#include "cuda/runtime.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

namespace reprise::cuda {

cudaStream_t current_stream() { return c10::cuda::getCurrentCUDAStream(); }

void check(cudaError_t status) { C10_CUDA_CHECK(status); }

int multiprocessors() { return at::cuda::getCurrentDeviceProperties()->multiProcessorCount; }

}  // namespace reprise::cuda
