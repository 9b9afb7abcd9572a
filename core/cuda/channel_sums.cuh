#pragma once

#include "cuda/kernel_tools.cuh"
#include "cuda/maps.h"

namespace reprise::cuda {

/// A bin takes 19 powers of two, so 1024 terms of 24 bits add up in its 53 bits without rounding,
/// and the order of the blocks makes no difference.
__device__ inline void add_exactly(ChannelSums& sums, int kind, int channel, float term) {
  constexpr int lowest = -36;
  int exponent = static_cast<int>(__float_as_uint(term) >> 23 & 255) - 127;
  if (exponent < lowest) {
    term = rintf(term * 0x1p59F) * 0x1p-59F;
    exponent = lowest;
  }
  if (term == 0) return;
  atomicAdd(&sums.channels[channel].of[kind][min((exponent - lowest) / 19, ChannelSums::bins - 1)],
            static_cast<double>(term));
}

__device__ inline double read_sum(const ChannelSums& sums, int kind, int channel) {
  double sum = 0;
  for (const double bin : sums.channels[channel].of[kind]) sum += bin;
  return sum;
}

__host__ __device__ constexpr int channel_scratch_size(int block, int count) {
  return 2 * count * (block + 2);
}

/// Adds what a block's threads hold. Each has `Count` channels, which `channel_of(thread, index)`
/// names, and after `lanes` threads, a power of two, they repeat. Those from `end` on do not exist.
template <int Threads, int Count, typename ChannelOf>
__device__ void add_channel_sums(const float (&own)[2][Count], int lanes, ChannelOf channel_of,
                                 int end, float* scratch, ChannelSums& sums) {
  constexpr int values = 2 * Count;
  constexpr int pitch = Threads + 2;
  const int value = threadIdx.x % values;
  const int part = threadIdx.x / values;
  __syncthreads();
  for (int i = 0; i < values; ++i) scratch[i * pitch + threadIdx.x] = own[i / Count][i % Count];
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < values; ++i) sum += scratch[value * pitch + part + i * (Threads / values)];
  __syncthreads();
  scratch[threadIdx.x] = sum;
  __syncthreads();
  const int channel = channel_of(part, value % Count);
  if (part >= lanes || channel >= end) return;
  for (int at = threadIdx.x + lanes * values; at < Threads; at += lanes * values)
    sum += scratch[at];
  add_exactly(sums, value / Count, channel, sum);
}

}  // namespace reprise::cuda
