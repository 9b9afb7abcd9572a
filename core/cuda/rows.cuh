#pragma once

#include "cuda/words.cuh"

/// For kernels whose blocks have a team of whole warps along x for each row along y.
namespace reprise::cuda {

constexpr int largest_team = 512;

inline dim3 teams_of(int64_t wanted) {
  const int team = (std::min<int64_t>(wanted, largest_team) + 31) / 32 * 32;
  return dim3(team, std::max(threads / team, 1));
}

inline unsigned blocks_for(int64_t rows, dim3 teams) { return (rows + teams.y - 1) / teams.y; }

/// Gives a thread to each of the `packs` of each row. Those past the ends have to return.
inline Grid grid_over(int64_t rows, int64_t packs) {
  const dim3 teams = teams_of(packs % 128 == 0 ? 128 : 32);
  return {dim3(blocks_for(rows, teams), (packs - 1) / teams.x + 1), teams};
}
__device__ inline int own_row() { return blockIdx.x * blockDim.y + threadIdx.y; }
__device__ inline int own_pack() { return blockIdx.y * blockDim.x + threadIdx.x; }

/// Combines each of `values` over a team, always in the same order. The whole block has to call it.
template <int Count, typename Combine>
__device__ void across_team(float (&values)[Count], Combine combine) {
  for (int distance = 16; distance > 0; distance /= 2) {
    for (float& value : values) value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  const int warps = blockDim.x / 32;
  if (warps == 1) return;
  __shared__ float of_warps[largest_team / 32][Count];
  float (*own)[Count] = of_warps + threadIdx.y * warps;
  __syncthreads();
  if (threadIdx.x % 32 == 0) {
    for (int i = 0; i < Count; ++i) own[threadIdx.x / 32][i] = values[i];
  }
  __syncthreads();
  for (int i = 0; i < Count; ++i) values[i] = own[0][i];
#pragma unroll 1
  for (int warp = 1; warp < warps; ++warp) {
    for (int i = 0; i < Count; ++i) values[i] = combine(values[i], own[warp][i]);
  }
}

template <typename Combine>
__device__ float across_team(float value, Combine combine) {
  float values[1] = {value};
  across_team(values, combine);
  return values[0];
}

/// Sums each thread's values with those of its peers in the other teams. The first team gets them.
template <int Count>
__device__ void sum_over_teams(Pack<float, Count>& sums) {
  __shared__ float of_threads[Count][threads];
  if (blockDim.y == 1) return;
  __syncthreads();
  for (int i = 0; i < Count; ++i) of_threads[i][threadIdx.y * blockDim.x + threadIdx.x] = sums[i];
  __syncthreads();
  // Each team sums some of the values, which is quicker than one summing all.
  for (int i = threadIdx.y; i < Count; i += blockDim.y) {
    float sum = 0;
#pragma unroll 8
    for (int team = 0; team < blockDim.y; ++team)
      sum += of_threads[i][team * blockDim.x + threadIdx.x];
    of_threads[i][threadIdx.x] = sum;
  }
  __syncthreads();
  if (threadIdx.y != 0) return;
  for (int i = 0; i < Count; ++i) sums.at[i] = of_threads[i][threadIdx.x];
}

}  // namespace reprise::cuda
