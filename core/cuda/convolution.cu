// A convolution, and its input's gradient, which is one too: the output's gradient is convolved
// with the weights mirrored and their channels exchanged. With a stride, an input pixel meets only
// the weights that its coordinates' remainders lead to, and a block takes one pair of remainders.

#include "cuda/channel_sums.cuh"
#include "cuda/patches.cuh"

namespace reprise::cuda {

struct ConvolutionPass {
  Convolution call;
  Patches patches;
  Map target;
  int group_channels;  ///< Of the target.
  int weights_size, buffers;
  ChannelSums* sums;
};

__device__ inline Taps backward_taps(const Convolution& call, int remainder) {
  const int halving = call.stride - 1;
  const int reach = remainder + call.side / 2;
  const int count = (call.side - (reach & halving) + halving) >> halving;
  return {(reach >> halving) - count + 1, count, (reach & halving) + (count - 1) * call.stride,
          -call.stride};
}

/// The block's weights in shared memory: [Columns][depth], or for a backward [depth][Columns].
template <typename Scalar, int Columns, bool Backward>
struct WeightTile {
  __device__ static int pitch(int steps) { return pitch_for(Backward ? Columns : 16 * steps); }

  __device__ static void start_copy(const ConvolutionPass& pass, int group, const Taps& down,
                                    const Taps& across, int steps, Scalar* tile) {
    const Convolution& call = pass.call;
    const int depth = 8 * pass.patches.packs.value;
    const int inputs = Backward ? pass.group_channels : depth;
    const int tap_size = Backward ? depth * pitch(steps) : depth;
    const int middle = call.side * call.side / 2;
    const bool is_odd = down.count * across.count * depth % 16 != 0;
#pragma unroll 1
    for (int item = threadIdx.x; item < depth / 8 * Columns; item += tile_threads) {
      const auto [pack, row] = Backward ? int2{item % (Columns / 8), item / (Columns / 8)}
                                        : pass.patches.packs.split(item);
      const int input = 8 * pack + (Backward ? blockIdx.y * Columns : 0);
      int output =
          row + (Backward ? group * depth : group * pass.group_channels + blockIdx.y * Columns);
      const bool is_second = output >= call.weight_outputs[0];
      output -= is_second ? call.weight_outputs[0] : 0;
      const bool exists =
          input < inputs && output < (is_second ? call.weight_outputs[1] : call.weight_outputs[0]);
      const int tap_stride = is_second ? 0 : inputs;
      const Scalar* weights =
          static_cast<const Scalar*>(is_second ? call.weights[1] : call.weights[0]) + input +
          output * (is_second ? inputs : inputs * call.side * call.side);
      Scalar* place = tile + row * pitch(steps) + 8 * pack;
#pragma unroll 1
      for (int y = 0; y < down.count; ++y) {
        int tap = (down.first_weight + y * down.weight_step) * call.side + across.first_weight;
#pragma unroll 1
        for (int x = 0; x < across.count; ++x, tap += across.weight_step, place += tap_size)
          copy_async(place, weights + tap * tap_stride, exists && (!is_second || tap == middle));
      }
      // A step is two packs deep, so an odd number of them is filled up with zeros.
      if (is_odd && (Backward ? row < 8 : pack == 0)) copy_async(place, weights, false);
    }
  }
};

template <typename Scalar>
__device__ void prefetch_weights(const Convolution& call) {
  const int inputs = call.input_channels / call.groups;
  const int at = (blockIdx.x * tile_threads + threadIdx.x) * 32;
  for (int index = 0; index < 2; ++index) {
    if (at < call.weight_outputs[index] * inputs * (index == 0 ? call.side * call.side : 1))
      prefetch(static_cast<const Scalar*>(call.weights[index]) + at);
  }
}

/// Lanes exchange halves, so that each stores four neighbouring channels of 16.
template <typename Scalar, int Eighths>
__device__ void store_row(const float (&sums)[Eighths][4], int half, Scalar* row, int channels) {
  const bool is_odd = threadIdx.x % 2 == 1;
#pragma unroll
  for (int n = 0; n < Eighths; n += 2) {
    const uint32_t low = rounded_pair<Scalar>(sums[n][2 * half], sums[n][2 * half + 1]);
    const uint32_t high = rounded_pair<Scalar>(sums[n + 1][2 * half], sums[n + 1][2 * half + 1]);
    const uint32_t other = __shfl_xor_sync(~0U, is_odd ? low : high, 1);
    const int channel = 8 * (n + is_odd) + (threadIdx.x & 2) * 2;
    if (channel < channels)
      *reinterpret_cast<uint2*>(row + channel) = is_odd ? uint2{other, high} : uint2{low, other};
  }
}

/// Each warp takes `Rows` times 16 of a tile's places.
template <typename Scalar, int Rows, int Columns, bool Backward>
__device__ void convolve_tiles(const ConvolutionPass& pass) {
  using Weights = WeightTile<Scalar, Columns, Backward>;
  const Convolution& call = pass.call;
  const Patches& patches = pass.patches;
  const int spread = Backward ? call.stride : 1;
  const int group = blockIdx.z >> 2 * (spread - 1);
  const int rest_x = blockIdx.z & (spread - 1);
  const int rest_y = blockIdx.z >> 1 & (spread - 1);
  const Taps down = Backward ? backward_taps(call, rest_y) : forward_taps(call);
  const Taps across = Backward ? backward_taps(call, rest_x) : forward_taps(call);
  const Extent extent = Backward ? call.from : call.to;
  const int steps = (down.count * across.count * patches.packs.value + 1) / 2;

  __shared__ int packs_at[Convolution::most_window_values / 8];
  for (int pack = threadIdx.x; pack < 2 * steps; pack += tile_threads)
    packs_at[pack] = patches.pack_at(pack, down, across);
  auto* weights = reinterpret_cast<Scalar*>(shared_bytes());
  const auto patch_in = [&](int buffer) {
    return weights + pass.weights_size + buffer * patches.patch_size();
  };
  const PatchCopier<Scalar> copier(patches, group);
  const int lane = threadIdx.x % 32;
  const int first_place = threadIdx.x / 32 * 16 * Rows;
  int windows_at[Rows];
  for (int m = 0; m < Rows; ++m)
    windows_at[m] = patches.window_at(first_place + 16 * m + lane % 16);
  const int pitch = Weights::pitch(steps);
  const Scalar* own_weights =
      weights + (Backward ? lane % 16 * pitch + lane / 16 * 8
                          : (lane % 8 + lane / 16 * 8) * pitch + (lane & 8));
  const int first = group * pass.group_channels + blockIdx.y * Columns;
  const int channels = pass.group_channels - blockIdx.y * Columns;
  float own_sums[2][Columns / 4] = {};

  prefetch_weights<Scalar>(call);
  await_earlier_kernels();
  Weights::start_copy(pass, group, down, across, steps, weights);
  for_each_tile(
      patches, blockIdx.x, gridDim.x, pass.buffers,
      [&](const Tile& tile, int buffer) { copier.start(tile, down, across, patch_in(buffer)); },
      [&](const Tile& tile, int buffer) {
        float sums[Rows][Columns / 8][4] = {};
#pragma unroll 3
        for (int step = 0; step < steps; ++step) {
          const Scalar* pack = patch_in(buffer) + packs_at[2 * step + lane / 16];
          uint32_t left[Rows][4];
#pragma unroll
          for (int m = 0; m < Rows; ++m) load_matrices<false>(left[m], pack + windows_at[m]);
          multiply_step<Backward>(sums, left, own_weights + 16 * step * (Backward ? pitch : 1),
                                  Backward ? 1 : pitch);
        }
#pragma unroll
        for (int eighth = 0; eighth < 2 * Rows; ++eighth) {
          const int2 at = patches.tile_width.split(first_place + 8 * eighth + lane / 4);
          const int y = (tile.top + at.y) * spread + rest_y;
          const int x = (tile.left + at.x) * spread + rest_x;
          const bool exists = at.y < patches.tile_height && y < extent.height && x < extent.width;
          const int64_t pixel = (tile.image * extent.height + y) * extent.width + x;
          store_row(sums[eighth / 2], eighth % 2,
                    static_cast<Scalar*>(pass.target.values) + pixel * pass.target.stride + first,
                    exists ? channels : 0);
#pragma unroll
          for (int i = 0; i < Columns / 4; ++i) {
            const float value = exists ? sums[eighth / 2][i / 2][eighth % 2 * 2 + i % 2] : 0;
            own_sums[0][i] += value;
            own_sums[1][i] += value * value;
          }
        }
      });
  if (Backward || !pass.sums) return;
  const int end = min(first + channels, call.weight_outputs[0] + call.weight_outputs[1]);
  add_channel_sums<tile_threads>(
      own_sums, 4, [&](int thread, int i) { return first + i / 2 * 8 + 2 * thread + i % 2; }, end,
      reinterpret_cast<float*>(shared_bytes()), *pass.sums);
}

template <typename Scalar, int Rows, int Columns>
__global__ void __launch_bounds__(tile_threads)
    convolve(const __grid_constant__ ConvolutionPass pass) {
  convolve_tiles<Scalar, Rows, Columns, false>(pass);
}

template <typename Scalar, int Rows, int Columns>
__global__ void __launch_bounds__(tile_threads)
    convolve_input_gradient(const __grid_constant__ ConvolutionPass pass) {
  convolve_tiles<Scalar, Rows, Columns, true>(pass);
}

template <bool Backward>
void launch_pass(const Convolution& call, const Map& target, ChannelSums* sums) {
  const int depth = (Backward ? call.output.channels : call.input_channels) / call.groups;
  const int channels = target.channels / call.groups;
  const int taps = Backward ? tiles_for(call.side, call.stride) : call.side;
  const int layers = call.groups * (Backward ? call.stride * call.stride : 1);
  const int steps = tiles_for(taps * taps * depth, 16);
  const auto patches_of = [&](int places) {
    Patches patches(call, Backward ? call.to : call.from, depth, taps, Backward ? 1 : call.stride,
                    places);
    if (Backward) patches.maps[0] = call.output;
    return patches;
  };

  // Large tiles read less, but they have to fill the GPU and fit its shared memory.
  int places = 128;
  int columns = columns_for(channels);
  Patches patches = patches_of(places);
  const auto lanes = [&] { return tiles_for(channels, columns) * layers; };
  const auto weights_size = [&] {
    return Backward ? 16 * steps * pitch_for(columns) : columns * pitch_for(16 * steps);
  };
  if (2 * int64_t{patches.tiles} * lanes() < 3 * multiprocessors())
    patches = patches_of(places /= 2);
  while (columns > 16 && 4 * int64_t{patches.tiles} * lanes() < 3 * multiprocessors()) columns /= 2;
  while (weights_size() + patches.patch_size() > most_shared_values) {
    if (columns > 16 && weights_size() > patches.patch_size()) {
      columns /= 2;
    } else {
      patches = patches_of(places /= 2);
    }
  }

  const int resident =
      std::min(2 * most_shared_values / (weights_size() + patches.patch_size()), 4);
  const int most_blocks =
      std::clamp(resident * multiprocessors() / lanes(), 1, ChannelSums::most_terms);
  const int turns = tiles_for(patches.tiles, most_blocks);
  const bool has_room =
      (weights_size() + 2 * patches.patch_size()) * resident <= 2 * most_shared_values;
  const ConvolutionPass pass{
      call, patches, target, channels, weights_size(), turns > 1 && has_room ? 2 : 1, sums};
  const size_t scratch = sums ? 4 * channel_scratch_size(tile_threads, columns / 4) : 0;
  const Grid grid{
      dim3(tiles_for(patches.tiles, turns), tiles_for(channels, columns), layers), tile_threads,
      std::max<size_t>(2 * (pass.weights_size + pass.buffers * patches.patch_size()), scratch)};
  with_width(call.type, columns, [&](auto scalar, auto width) {
    with_constant<1, 2>(tiles_for(places, 64), [&](auto rows) {
      using Scalar = decltype(scalar);
      constexpr int Columns = decltype(width)::value;
      launch(Backward ? convolve_input_gradient<Scalar, rows.value, Columns>
                      : convolve<Scalar, rows.value, Columns>,
             grid, pass);
    });
  });
}

void launch_convolve(const Convolution& call, ChannelSums* sums) {
  launch_pass<false>(flattened(call), call.output, sums);
}

void launch_input_gradient(const Convolution& call, const Map& gradient) {
  launch_pass<true>(flattened(call), gradient, nullptr);
}

}  // namespace reprise::cuda
