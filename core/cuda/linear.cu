#include "cuda/linear.h"
#include "cuda/rows.cuh"

namespace reprise::cuda {

template <typename P>
__global__ void sum_rows(const void* input, int64_t rows, int64_t width, Array output) {
  await_earlier_kernels();
  const int64_t column = thread_index() * P::size;
  Pack<float, P::size> sums{};
  if (column < width) {
    const int step = gridDim.y * blockDim.y;
#pragma unroll 8
    for (int64_t row = blockIdx.y * blockDim.y + threadIdx.y; row < rows; row += step) {
      const P pack = P::load(input, row * width + column);
      for (int i = 0; i < P::size; ++i) sums.at[i] += pack[i];
    }
  }
  sum_over_teams(sums);
  if (column < width && threadIdx.y == 0) store_as(output, blockIdx.y * width + column, sums);
}

void launch_sum_rows(Array input, int64_t rows, int64_t width, Array output, int64_t parts) {
  with_pack(input.type, {width}, {input.values}, [&](auto pack) {
    const dim3 block(8, threads / 8);
    launch(sum_rows<decltype(pack)>, {dim3((width / pack.size - 1) / block.x + 1, parts), block},
           input.values, rows, width, output);
  });
}

}  // namespace reprise::cuda
