#include "cuda/batches.h"
#include "cuda/rows.cuh"

namespace reprise::cuda {

template <typename P>
__global__ void sum_rows(const __grid_constant__ Batch batch, int64_t rows, int64_t width,
                         Type result_type) {
  await_earlier_kernels();
  const int64_t column = thread_index() * P::size;
  const int step = gridDim.y * blockDim.y;
  const int first = blockIdx.y * blockDim.y + threadIdx.y;
  Pack<float, P::size> sums{};
  if (column < width) {
    add_packs<P>(sums, batch.left[blockIdx.z], (rows - first + step - 1) / step,
                 [&](int turn) { return (first + int64_t{turn} * step) * width + column; });
  }
  sum_over_teams(sums);
  if (column < width && threadIdx.y == 0)
    store_as({batch.results[blockIdx.z], result_type}, blockIdx.y * width + column, sums);
}

__global__ void place_batch(const __grid_constant__ Batch batch, Batch* target) {
  // cuBLAS does not promise to wait before it reads these pointers.
  await_earlier_kernels(/*lets_next_start=*/false);
  target->left[threadIdx.x] = batch.left[threadIdx.x];
  target->right[threadIdx.x] = batch.right[threadIdx.x];
  target->results[threadIdx.x] = batch.results[threadIdx.x];
}

void launch_sum_rows(const Batch& batch, Type type, int64_t rows, int64_t width, Type result_type,
                     int64_t parts) {
  with_pack(type, {width}, {}, [&](auto pack) {
    const dim3 block(8, threads / 8);
    const dim3 blocks((width / pack.size - 1) / block.x + 1, parts, batch.count);
    launch(sum_rows<decltype(pack)>, {blocks, block}, batch, rows, width, result_type);
  });
}

void launch_place_batch(const Batch& batch, Batch* target) {
  launch(place_batch, {1, dim3(batch.count)}, batch, target);
}

}  // namespace reprise::cuda
