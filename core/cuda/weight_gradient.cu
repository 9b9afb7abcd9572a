// The gradient of a convolution's weights. Each block takes a share of the pixels, and a second
// kernel adds the shares in a fixed order.

#include "cuda/windows.cuh"

namespace reprise::cuda {

struct WeightShares {
  TileSize tile;
  int outputs, row_size;  ///< Of a group; of one output's weights.
  int count, pixels;
};

template <typename Scalar, int Rows, int Columns>
__global__ void __launch_bounds__(tile_threads)
    convolve_weight_gradient(const __grid_constant__ Convolution call,
                             const __grid_constant__ Windows windows, WeightShares shares,
                             float* scratch) {
  using Product = TileProduct<Scalar, Rows, Columns, true, true>;
  const Taps taps = taps_of_inputs(call);
  const int group = blockIdx.y % call.groups;
  const int first = group * shares.outputs + blockIdx.y / call.groups * Columns;
  const int end = (group + 1) * shares.outputs;
  const int start = blockIdx.z * shares.pixels;
  Windows::Column columns[Rows / 64];
#pragma unroll
  for (int piece = 0; piece < Rows / 64; ++piece) {
    columns[piece] =
        windows.column(blockIdx.x * Rows + 64 * piece + threadIdx.x % 8 * 8, group, taps, taps);
  }
  await_earlier_kernels();
  Product product;
  product.run(min(shares.pixels, windows.places - start),
              [&](int step, Scalar* left, Scalar* right) {
                const int place = start + step * tile_depth;
                const Windows::Row row =
                    windows.row(place + threadIdx.x / 32 * 16 + threadIdx.x % 16, taps, taps);
#pragma unroll
                for (int piece = 0; piece < Rows / 64; ++piece)
                  windows.fetch<16>(row, columns[piece], left + piece * tile_depth * tile_pitch);
                constexpr int lanes = Columns / 8;
                const int along = threadIdx.x % lanes * 8;
#pragma unroll
                for (int turn = 0; turn < Columns / 16; ++turn) {
                  const int pixel = (turn * tile_threads + threadIdx.x) / lanes;
                  const bool is_present = place + pixel < windows.places && first + along < end;
                  const int64_t at =
                      is_present ? int64_t{place + pixel} * call.output.stride + first + along : 0;
                  copy_async(right + pixel * Product::right_pitch + along,
                             static_cast<const Scalar*>(call.output.values) + at, is_present);
                }
              });
  scratch += int64_t{blockIdx.z} * call.weight_outputs[0] * shares.row_size;
  product.for_each_pair([&](int row, int column, float sum, float next_sum) {
    const int weight = blockIdx.x * Rows + row;
    const int output = first + column;
    if (weight >= shares.row_size) return;
    if (output < end) scratch[output * shares.row_size + weight] = sum;
    if (output + 1 < end) scratch[(output + 1) * shares.row_size + weight] = next_sum;
  });
}

/// Each warp adds every eighth share of the block's 128 weights.
template <typename Scalar>
__global__ void add_weight_shares(const float* scratch, int count, int size, void* gradient) {
  using Four = Pack<float, 4>;
  __shared__ Four of_thread[threads];
  const int at = (blockIdx.x * 32 + threadIdx.x % 32) * 4;
  Four sum = {};
  await_earlier_kernels();
#pragma unroll 4
  for (int share = threadIdx.x / 32; share < (at < size ? count : 0); share += threads / 32) {
    const Four part = Four::load(scratch, int64_t{share} * size + at);
    for (int i = 0; i < 4; ++i) sum.at[i] += part[i];
  }
  of_thread[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= 32 || at >= size) return;
  Pack<Scalar, 4> total;
  for (int i = 0; i < 4; ++i) {
    for (int other = threadIdx.x + 32; other < threads; other += 32)
      sum.at[i] += of_thread[other][i];
    total.set(i, sum[i]);
  }
  total.store(gradient, at);
}

static WeightShares shares_of(const Convolution& call) {
  const int outputs = call.weight_outputs[0] / call.groups;
  const int row_size = call.side * call.side * call.input_channels / call.groups;
  const bool fills_tall_tiles = tiles_for(row_size, 64) % 2 == 0 || row_size > 256;
  const TileSize tile{fills_tall_tiles ? 128 : 64, tile_columns_for(outputs)};
  const int tiles = tiles_for(row_size, tile.rows) * tiles_for(outputs, tile.columns) * call.groups;
  const int places = call.batch * call.to.height * call.to.width;
  const int steps = std::max(tiles_for(tiles_for(places, tile_depth),
                                       tiles_for(TEMP("WG_BLOCKS", 2) * multiprocessors(), tiles)),
                             TEMP("WG_STEPS", 8));
  return {tile, outputs, row_size, tiles_for(places, steps * tile_depth), steps * tile_depth};
}

int weight_gradient_shares(const Convolution& call) { return shares_of(call).count; }

void launch_weight_gradient(const Convolution& call, float* scratch, void* gradient) {
  const WeightShares shares = shares_of(call);
  const dim3 blocks(tiles_for(shares.row_size, shares.tile.rows),
                    tiles_for(shares.outputs, shares.tile.columns) * call.groups, shares.count);
  const int size = call.weight_outputs[0] * shares.row_size;
  with_tile(call.type, shares.tile, [&](auto scalar, auto rows, auto columns) {
    using Scalar = decltype(scalar);
    using Product = TileProduct<Scalar, rows.value, columns.value, true, true>;
    launch(convolve_weight_gradient<Scalar, rows.value, columns.value>,
           {blocks, tile_threads, Product::shared_size(shares.pixels)}, call,
           windows_of_inputs(call), shares, scratch);
    launch(add_weight_shares<Scalar>, {dim3(tiles_for(size, 128))}, scratch, shares.count, size,
           gradient);
  });
}

}  // namespace reprise::cuda
