#include "cuda/kernel_tools.cuh"

namespace reprise::cuda {

__global__ void copy_words(const uint32_t* source, uint32_t* target, int64_t count) {
  if (thread_index() < count) target[thread_index()] = source[thread_index()];
}

void launch_copy_words(const void* source, void* target, int64_t count, cudaStream_t stream) {
  copy_words<<<blocks_for(count), threads, 0, stream>>>(static_cast<const uint32_t*>(source),
                                                        static_cast<uint32_t*>(target), count);
}

}  // namespace reprise::cuda
