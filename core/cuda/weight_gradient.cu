// The gradient of a convolution's weights. Each block takes a share of the tiles, and a second
// kernel adds the shares in a fixed order.

#include "cuda/patches.cuh"

namespace reprise::cuda {

struct WeightShares {
  Convolution call;
  Patches patches;
  int outputs, row_size;  ///< Of a group; of one output's weights.
  int places, rows, columns, buffers;
  dim3 blocks;  ///< Shares; parts of a row; outputs.

  __host__ __device__ int64_t share_size() const {
    return blocks.y * blocks.z * 64 * rows * columns;
  }
  __host__ __device__ int buffer_size() const {
    return patches.patch_size() + places * pitch_for(columns);
  }
};

/// Each warp takes `Rows` times 16 of an output's weights, for `Columns` outputs.
template <typename Scalar, int Rows, int Columns>
__global__ void __launch_bounds__(tile_threads)
    convolve_weight_gradient(const __grid_constant__ WeightShares shares, float* scratch) {
  constexpr int pitch = pitch_for(Columns);
  const Convolution& call = shares.call;
  const Patches& patches = shares.patches;
  const Taps taps = forward_taps(call);
  const int group = blockIdx.z % call.groups;
  const int first = group * shares.outputs + blockIdx.z / call.groups * Columns;
  const int end = (group + 1) * shares.outputs;
  const int lane = threadIdx.x % 32;
  const int first_weight = (blockIdx.y * 4 + threadIdx.x / 32) * 16 * Rows;

  __shared__ int windows_at[tile_threads];
  windows_at[threadIdx.x] = patches.window_at(threadIdx.x);
  int packs_at[Rows];
  for (int m = 0; m < Rows; ++m)
    packs_at[m] = patches.pack_at((first_weight + 16 * m + (lane & 8)) / 8, taps, taps);
  const auto patch_in = [&](int buffer) {
    return reinterpret_cast<Scalar*>(shared_bytes()) + buffer * shares.buffer_size();
  };
  const PatchCopier<Scalar> copier(patches, group);
  const int along = threadIdx.x % (Columns / 8) * 8;
  const Scalar* gradients = static_cast<const Scalar*>(call.output.values) + first + along;
  float sums[Rows][Columns / 8][4] = {};

  await_earlier_kernels();
  for_each_tile(
      patches, blockIdx.x, gridDim.x, shares.buffers,
      [&](const Tile& tile, int buffer) {
        copier.start(tile, taps, taps, patch_in(buffer));
        Scalar* target = patch_in(buffer) + patches.patch_size() + along;
        for (int place = threadIdx.x / (Columns / 8); place < shares.places;
             place += tile_threads / (Columns / 8)) {
          const int2 at = patches.tile_width.split(place);
          const int y = tile.top + at.y;
          const int x = tile.left + at.x;
          const int64_t pixel = (tile.image * call.to.height + y) * call.to.width + x;
          copy_async(target + place * pitch, gradients + pixel * call.output.stride,
                     at.y < patches.tile_height && y < call.to.height && x < call.to.width &&
                         first + along < end);
        }
      },
      [&](const Tile&, int buffer) {
        if (first_weight >= shares.row_size) return;
        const Scalar* right =
            patch_in(buffer) + patches.patch_size() + lane % 16 * pitch + lane / 16 * 8;
#pragma unroll 2
        for (int place = 0; place < shares.places; place += 16) {
          const Scalar* window = patch_in(buffer) + windows_at[place + lane % 8 + lane / 16 * 8];
          uint32_t left[Rows][4];
#pragma unroll
          for (int m = 0; m < Rows; ++m) load_matrices<true>(left[m], window + packs_at[m]);
          multiply_step<true>(sums, left, right + place * pitch, 1);
        }
      });

  // As the threads hold them, so that a warp's stores are one piece.
  const int warp = (blockIdx.z * gridDim.y + blockIdx.y) * 4 + threadIdx.x / 32;
  auto* fours = reinterpret_cast<float4*>(scratch + blockIdx.x * shares.share_size()) +
                warp * Rows * Columns / 8 * 32 + lane;
#pragma unroll
  for (int m = 0; m < Rows; ++m) {
    if (first_weight + 16 * m >= shares.row_size) break;
#pragma unroll
    for (int n = 0; n < Columns / 8; ++n)
      fours[(m * Columns / 8 + n) * 32] = {sums[m][n][0], sums[m][n][1], sums[m][n][2],
                                           sums[m][n][3]};
  }
}

/// A block takes 16 weights of 8 outputs, and each of its warps some of the shares. A second
/// weight's gradient is the middle tap of its outputs.
template <typename Scalar>
__global__ void add_weight_shares(const __grid_constant__ WeightShares shares, const float* scratch,
                                  Scalar* gradients) {
  using Four = Pack<float, 4>;
  __shared__ Four of_thread[threads];
  const Convolution& call = shares.call;
  const int lane = threadIdx.x % 32;
  const int group = blockIdx.z % call.groups;
  const int first =
      group * shares.outputs + blockIdx.z / call.groups * shares.columns + 8 * blockIdx.x;
  const int at =
      (((blockIdx.z * shares.blocks.y * 4 * shares.rows + blockIdx.y) * gridDim.x + blockIdx.x) *
           32 +
       lane) *
      4;
  Four sum = {};
  await_earlier_kernels();
  if (first >= (group + 1) * shares.outputs) return;
#pragma unroll 4
  for (int share = threadIdx.x / 32; share < shares.blocks.x; share += threads / 32) {
    const Four part = Four::load(scratch, share * shares.share_size() + at);
    for (int i = 0; i < 4; ++i) sum.at[i] += part[i];
  }
  of_thread[threadIdx.x] = sum;
  __syncthreads();
  const int i = threadIdx.x / 32;
  if (i >= 4) return;
  float total = 0;
  for (int other = lane; other < threads; other += 32) total += of_thread[other][i];
  const int weight = 16 * blockIdx.y + i / 2 * 8 + lane / 4;
  const int output = first + lane % 4 * 2 + i % 2;
  const int of_second = output - call.weight_outputs[0];
  const int input = weight - call.side * call.side / 2 * call.input_channels;
  if (of_second < 0) {
    if (weight < shares.row_size) gradients[output * shares.row_size + weight] = total;
  } else if (of_second < call.weight_outputs[1] && input >= 0 && input < call.input_channels) {
    gradients[call.weight_outputs[0] * shares.row_size + of_second * call.input_channels + input] =
        total;
  }
}

static WeightShares shares_of(const Convolution& call) {
  const int inputs = call.input_channels / call.groups;
  const int outputs = call.output.channels / call.groups;
  const int row_size = call.side * call.side * inputs;
  const int parts = tiles_for(row_size, 5 * 64);
  const auto with_places = [&](int places) {
    return WeightShares{call,
                        Patches(call, call.from, inputs, call.side, call.stride, places),
                        outputs,
                        row_size,
                        places,
                        tiles_for(row_size, parts * 64) | 1,
                        columns_for(outputs)};
  };
  WeightShares shares = with_places(tile_threads);
  while (shares.buffer_size() > most_shared_values) shares = with_places(shares.places / 2);
  shares.buffers = 2 * shares.buffer_size() > most_shared_values ? 1 : 2;
  const int layers = tiles_for(outputs, shares.columns) * call.groups;
  // More shares keep more loads in flight, but each is written and read again.
  const int per_multiprocessor = std::clamp(128 / (shares.rows * shares.columns), 1, 4);
  const int turns =
      std::max(tiles_for(shares.patches.tiles,
                         tiles_for(per_multiprocessor * multiprocessors(), parts * layers)),
               3);
  shares.blocks = dim3(tiles_for(shares.patches.tiles, turns), parts, layers);
  return shares;
}

int64_t weight_gradient_scratch(const Convolution& call) {
  const WeightShares shares = shares_of(flattened(call));
  return shares.blocks.x * shares.share_size();
}

void launch_weight_gradients(const Convolution& call, float* scratch, void* gradients) {
  const WeightShares shares = shares_of(flattened(call));
  with_width(call.type, shares.columns, [&](auto scalar, auto columns) {
    using Scalar = decltype(scalar);
    with_constant<1, 3, 5>(shares.rows, [&](auto rows) {
      launch(convolve_weight_gradient<Scalar, rows.value, decltype(columns)::value>,
             {shares.blocks, tile_threads, sizeof(Scalar) * shares.buffers * shares.buffer_size()},
             shares, scratch);
    });
    launch(add_weight_shares<Scalar>,
           {dim3(shares.columns / 8, tiles_for(shares.row_size, 16), shares.blocks.z)}, shares,
           scratch, static_cast<Scalar*>(gradients));
  });
}

}  // namespace reprise::cuda
