#include "cuda/kernel_tools.cuh"
#include "cuda/maps.h"

namespace reprise::cuda {

/// A thread writes eight channels, and reads them `Count` at a time.
template <int Count>
__global__ void join_maps(const __grid_constant__ Joining call) {
  const int pixel = blockIdx.x * blockDim.y + threadIdx.y;
  await_earlier_kernels();
  if (pixel >= call.pixels) return;
  for (int first = 8 * threadIdx.x; first < call.target.channels; first += 8 * blockDim.x) {
    Pack<uint16_t, 8> joined = {};
#pragma unroll
    for (int at = 0; at < 8; at += Count) {
      int channel = first + at;
#pragma unroll
      for (const Map& source : call.sources) {
        if (channel >= 0 && channel < source.channels) {
          const auto part =
              Pack<uint16_t, Count>::load(source.values, int64_t{pixel} * source.stride + channel);
          for (int i = 0; i < Count; ++i) joined.at[at + i] = part.at[i];
        }
        channel -= source.channels;
      }
    }
    joined.store(call.target.values, int64_t{pixel} * call.target.stride + first);
  }
}

void launch_join(const Joining& call) {
  const int across = std::min(call.target.channels / 8, 32);
  const int down = threads / across;
  const auto all_in = [&](int count) {
    return std::all_of(call.sources, call.sources + most_joined_maps,
                       [&](const Map& map) { return map.is_in_packs_of(count); });
  };
  launch(all_in(8)   ? join_maps<8>
         : all_in(2) ? join_maps<2>
                     : join_maps<1>,
         {dim3((call.pixels + down - 1) / down), dim3(across, down)}, call);
}

}  // namespace reprise::cuda
