#pragma once

#include "cuda/maps.h"
#include "cuda/tile_product.cuh"

namespace reprise::cuda {

/// Divides numbers below 2^31 by a multiplication.
struct Divisor {
  Divisor() = default;
  explicit Divisor(uint32_t value) : value(value) {
    while (uint64_t{1} << shift < value) ++shift;
    magic = (uint64_t{1} << 32) * ((uint64_t{1} << shift) - value) / value + 1;
  }
  __device__ int of(int number) const { return (__umulhi(number, magic) + number) >> shift; }

  int value = 1;
  uint32_t magic = 1, shift = 0;
};

/// Along one axis, place p of the grid sees `count` pixels from `p * Windows::step + origin` on,
/// in `Windows::direction`. They meet the weights `first_weight`, and so on.
struct Taps {
  int origin, count, first_weight;
};

/// The matrix that has a row for each place of a grid, with all values in the window there: tap by
/// tap, and in each tap the channels of one group. It exists only tile by tile.
struct Windows {
  struct Row {
    int image, y, x;
    int pixel;   ///< Of the first tap.
    int inside;  ///< Bits 0 to 2 say which taps lie in the map vertically, 3 to 5 horizontally.
  };

  /// Eight neighbouring channels of a tap.
  struct Column {
    int tap_y, tap_x, channel;
    bool exists;
    const char* values;
    int stride_bytes, needs;
  };

  __device__ Row row(int place, const Taps& down, const Taps& across) const {
    Row row{grid_area.of(place)};
    const int in_image = place - row.image * grid_area.value;
    row.y = grid_width.of(in_image);
    row.x = in_image - row.y * grid_width.value;
    const int top = row.y * step + down.origin;
    const int left = row.x * step + across.origin;
    row.pixel = (row.image * extent.height + top) * extent.width + left;
    for (int tap = 0; tap < 3; ++tap) {
      row.inside |= (static_cast<unsigned>(top + tap * direction) < extent.height) << tap;
      row.inside |= (static_cast<unsigned>(left + tap * direction) < extent.width) << (3 + tap);
    }
    if (place >= places) row.inside = 0;
    return row;
  }

  __device__ Column column(int index, int group, const Taps& down, const Taps& across) const {
    const int tap = channels.of(index);
    Column column{(tap >= across.count) + (tap >= 2 * across.count)};
    column.exists = tap < down.count * across.count;
    column.tap_x = column.exists ? tap - column.tap_y * across.count : 0;
    column.channel = index - tap * channels.value;
    column.needs = column.exists ? 1 << column.tap_y | 8 << column.tap_x : -1;
    int channel = group * channels.value + column.channel;
    Map map = maps[0];
#pragma unroll
    for (int next = 1; next < Convolution::most_inputs; ++next) {
      if (channel < map.channels) break;
      channel -= map.channels;
      map = maps[next];
    }
    const int further = direction * (column.tap_y * extent.width + column.tap_x);
    column.values =
        static_cast<const char*>(map.values) + 2 * (int64_t{further} * map.stride + channel);
    column.stride_bytes = 2 * map.stride;
    return column;
  }

  /// A warp fetches `Count` rows into its part of a tile. Lane i holds row i and column i % 8.
  template <int Count, typename Scalar>
  __device__ void fetch(const Row& own, const Column& column, Scalar* tile) const {
    const int lane = threadIdx.x % 32;
    tile += (threadIdx.x / 32 * Count + lane / 8) * tile_pitch + lane % 8 * 8;
#pragma unroll
    for (int row = 0; row < Count; row += 4) {
      const int pixel = __shfl_sync(~0U, own.pixel, row + lane / 8);
      const int inside = __shfl_sync(~0U, own.inside, row + lane / 8);
      const bool is_present = (inside & column.needs) == column.needs;
      copy_async(tile + row * tile_pitch,
                 is_present ? column.values + int64_t{pixel} * column.stride_bytes : maps[0].values,
                 is_present);
    }
  }

  Map maps[Convolution::most_inputs];
  Extent extent;
  Divisor channels, grid_width, grid_area;
  int places, step, direction;
};

/// What each output pixel sees of the inputs.
inline Windows windows_of_inputs(const Convolution& call) {
  const int area = call.to.height * call.to.width;
  Windows windows{{},
                  call.from,
                  Divisor(call.input_channels / call.groups),
                  Divisor(call.to.width),
                  Divisor(area),
                  call.batch * area,
                  call.stride,
                  1};
  std::copy_n(call.inputs, Convolution::most_inputs, windows.maps);
  return windows;
}

__device__ inline Taps taps_of_inputs(const Convolution& call) {
  return {-call.side / 2, call.side, 0};
}

}  // namespace reprise::cuda
