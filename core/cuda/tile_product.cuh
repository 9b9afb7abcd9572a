#pragma once

#include "cuda/kernel_tools.cuh"

namespace reprise::cuda {

constexpr int tile_threads = 128;
constexpr int tile_depth = 64;
/// Rows in shared memory are 16 bytes longer than their values, which spreads them over the banks.
constexpr int tile_pitch = tile_depth + 8;

/// A block's share of a matrix product on the tensor cores. Each warp has a quarter of the rows.
///
/// The left tile is [Rows][depth], or if `LeftIsTurned` pieces of [depth][64 rows]. The right one
/// is [Columns][depth], or if `RightIsTurned` [depth][Columns].
template <typename Scalar, int Rows, int Columns, bool LeftIsTurned, bool RightIsTurned>
struct TileProduct {
  static constexpr int warp_rows = Rows / 4;
  static constexpr int right_pitch = RightIsTurned ? Columns + 8 : tile_pitch;
  static constexpr int stages = Rows == 64 ? 4 : 3;
  static constexpr int stage_size =
      Rows * tile_pitch + (RightIsTurned ? tile_depth : Columns) * right_pitch;

  static size_t shared_size(int64_t depth) {
    const int64_t steps = (depth + tile_depth - 1) / tile_depth;
    return std::clamp<int64_t>(steps, 1, stages) * stage_size * sizeof(Scalar);
  }

  __device__ static Scalar* stage(int step) {
    return reinterpret_cast<Scalar*>(shared_bytes()) + step % stages * stage_size;
  }

  /// `fetch(step, left, right)` starts the copies of one step's tiles.
  template <typename Fetch>
  __device__ void run(int depth, Fetch fetch) {
    const int steps = (depth + tile_depth - 1) / tile_depth;
#pragma unroll 1
    for (int step = -stages; step < steps; ++step) {
      if (step >= 0) {
        await_copy_groups<stages - 1>();
        __syncthreads();
        multiply(stage(step), depth - step * tile_depth);
      }
      if (const int ahead = step + stages; ahead < steps) {
        if (step >= 0) __syncthreads();
        fetch(ahead, stage(ahead), stage(ahead) + Rows * tile_pitch);
      }
      close_copy_group();
    }
  }

  /// Calls `use(row, column, sum, sum in the next column)` for what this thread holds.
  template <typename Use>
  __device__ void for_each_pair(Use use) const {
    const int row = threadIdx.x / 32 * warp_rows + threadIdx.x % 32 / 4;
#pragma unroll
    for (int m = 0; m < warp_rows / 16; ++m) {
#pragma unroll
      for (int n = 0; n < Columns / 8; ++n) {
        use(row + 16 * m, 8 * n + threadIdx.x % 4 * 2, sums[m][n][0], sums[m][n][1]);
        use(row + 16 * m + 8, 8 * n + threadIdx.x % 4 * 2, sums[m][n][2], sums[m][n][3]);
      }
    }
  }

  __device__ void multiply(const Scalar* left, int depth) {
    const Scalar* right = left + Rows * tile_pitch;
    const int lane = threadIdx.x % 32;
    const int row = threadIdx.x / 32 * warp_rows;
    // Where the lane points for `load_matrices`, with the matrices in columns or in rows.
    const int down = lane % 16, along = lane / 16 * 8;
    const int other_down = lane % 8 + along, other_along = lane & 8;
    left += LeftIsTurned
                ? (row / 64 * tile_depth + other_down) * tile_pitch + row % 64 + other_along
                : (row + down) * tile_pitch + along;
    right += RightIsTurned ? down * right_pitch + along : other_down * right_pitch + other_along;
#pragma unroll
    for (int k = 0; k < tile_depth; k += 16) {
      if (k >= depth) break;
      uint32_t a[warp_rows / 16][4];
#pragma unroll
      for (int m = 0; m < warp_rows; m += 16) {
        load_matrices<LeftIsTurned>(
            a[m / 16], left + (LeftIsTurned ? k * tile_pitch + m : m * tile_pitch + k));
      }
#pragma unroll
      for (int n = 0; n < Columns; n += 16) {
        uint32_t b[4];
        load_matrices<RightIsTurned>(
            b, right + (RightIsTurned ? k * right_pitch + n : n * right_pitch + k));
#pragma unroll
        for (int m = 0; m < warp_rows / 16; ++m) {
          multiply_add<Scalar>(sums[m][n / 8], a[m], b[0], b[1]);
          multiply_add<Scalar>(sums[m][n / 8 + 1], a[m], b[2], b[3]);
        }
      }
    }
  }

  float sums[warp_rows / 16][Columns / 8][4] = {};
};

struct TileSize {
  int rows, columns;
};

/// Calls `use` with a value of the 16-bit type, and with the rows and the columns as constants.
template <typename Use>
void with_tile(Type type, TileSize size, Use use) {
  const auto with_columns = [&](auto scalar, auto rows) {
    if (size.columns == 16) use(scalar, rows, std::integral_constant<int, 16>{});
    if (size.columns == 32) use(scalar, rows, std::integral_constant<int, 32>{});
    if (size.columns == 64) use(scalar, rows, std::integral_constant<int, 64>{});
  };
  const auto with_rows = [&](auto scalar) {
    if (size.rows == 64) with_columns(scalar, std::integral_constant<int, 64>{});
    if (size.rows == 128) with_columns(scalar, std::integral_constant<int, 128>{});
  };
  type == Type::fp16 ? with_rows(__half{}) : with_rows(__nv_bfloat16{});
}

inline int tiles_for(int64_t size, int tile) { return (size + tile - 1) / tile; }

/// The widest that wastes at most a quarter.
inline int tile_columns_for(int columns) {
  int tile = 64;
  while (tile > 16 && 4 * columns < 3 * tiles_for(columns, tile) * tile) tile /= 2;
  return tile;
}

}  // namespace reprise::cuda
