#pragma once

#include "cuda/maps.h"
#include "cuda/words.cuh"

/// A block convolves a tile of pixels at a time. It copies the patch that their windows cover into
/// shared memory once, and the tensor cores read every tap from there.
namespace reprise::cuda {

constexpr int tile_threads = 128;
constexpr int most_shared_values = most_shared_bytes / 2 - 1024;

__host__ __device__ inline int tiles_for(int size, int tile) { return (size + tile - 1) / tile; }

/// An odd number of 16 bytes from row to row spreads eight rows over all banks.
__host__ __device__ constexpr int pitch_for(int values) { return values | 8; }

/// Divides numbers below 2^31 by a multiplication.
struct Divisor {
  Divisor(uint32_t value = 1) : value(value) {
    while (uint64_t{1} << shift < value) ++shift;
    magic = (uint64_t{1} << 32) * ((uint64_t{1} << shift) - value) / value + 1;
  }
  /// The quotient in y and the remainder in x.
  __device__ int2 split(int number) const {
    const int quotient = (__umulhi(number, magic) + number) >> shift;
    return {number - quotient * value, quotient};
  }

  int value;
  uint32_t magic, shift = 0;
};

/// Along one axis, place p of the grid sees `count` pixels from `p * Patches::step + origin` on.
struct Taps {
  int origin, count, first_weight, weight_step;
};

__device__ inline Taps forward_taps(const Convolution& call) {
  return {-call.side / 2, call.side, 0, 1};
}

struct Tile {
  int image, top, left;  ///< In the grid.
};

struct Patches {
  /// The grid has a place for each window of `taps` × `taps` pixels.
  Patches(const Convolution& call, Extent extent, int channels, int taps, int step, int most_places)
      : extent(extent), grid(call.to), step(step), pitch(pitch_for(channels)), packs(channels / 8) {
    std::copy_n(call.inputs, most_joined_maps, maps);
    const auto covered = [&](int places) { return (places - 1) * step + taps; };
    int64_t least_cost = INT64_MAX;
    for (int tried = std::min(most_places, grid.width); tried > 0; tried -= 1 + tried / 6) {
      const int across = tiles_for(grid.width, tried);
      const int width = tiles_for(grid.width, across);
      const int down = tiles_for(grid.height, most_places / width);
      const int height = tiles_for(grid.height, down);
      const int64_t cost =
          int64_t{across} * down * (2 * most_places + covered(height) * covered(width));
      if (cost >= least_cost) continue;
      least_cost = cost;
      tile_height = height;
      tile_width.value = width;
      tiles_across.value = across;
      tiles_down.value = down;
    }
    for (Divisor* divisor : {&tile_width, &tiles_across, &tiles_down}) *divisor = divisor->value;
    patch_width = covered(tile_width.value);
    patch_pixels = covered(tile_height) * patch_width.value;
    tiles = call.batch * tiles_down.value * tiles_across.value;
  }

  __host__ __device__ int patch_size() const { return patch_pixels * pitch; }

  __device__ Tile tile(int index) const {
    const int2 across = tiles_across.split(index);
    const int2 down = tiles_down.split(across.y);
    return {down.y, down.x * tile_height, across.x * tile_width.value};
  }

  /// Where in a patch the window of a tile's place begins.
  __device__ int window_at(int place) const {
    const int2 at = tile_width.split(place);
    return at.y < tile_height ? (at.y * patch_width.value + at.x) * step * pitch : 0;
  }

  /// Where in a window a pack lies. They go tap by tap.
  __device__ int pack_at(int pack, const Taps& down, const Taps& across) const {
    const auto [channel, tap] = packs.split(pack);
    const int y = (tap >= across.count) + (tap >= 2 * across.count);
    if (tap >= down.count * across.count) return 0;
    return (y * patch_width.value + tap - y * across.count) * pitch + 8 * channel;
  }

  Map maps[most_joined_maps];
  Extent extent, grid;
  int step, pitch, tile_height, patch_pixels, tiles;
  Divisor packs, tile_width, patch_width, tiles_across, tiles_down;
};

/// A thread copies the same eight channels of every few pixels.
template <typename Scalar>
struct PatchCopier {
  __device__ PatchCopier(const Patches& patches, int group)
      : patches(patches), pixel_step(patches.packs.split(tile_threads).y) {
    const auto [pack, pixel] = patches.packs.split(threadIdx.x);
    first_pixel = pixel < pixel_step ? pixel : patches.patch_pixels;
    first_target = pixel * patches.pitch + 8 * pack;
    int channel = 8 * (group * patches.packs.value + pack);
    const Map* map = patches.maps;
    for (; channel >= map->channels; ++map) channel -= map->channels;
    values = static_cast<const Scalar*>(map->values) + channel;
    stride = map->stride;
  }

  __device__ void start(const Tile& tile, const Taps& down, const Taps& across,
                        Scalar* patch) const {
    const int top = tile.top * patches.step + down.origin;
    const int left = tile.left * patches.step + across.origin;
    const auto [height, width] = patches.extent;
    const Scalar* corner = values + int64_t{(tile.image * height + top) * width + left} * stride;
    patch += first_target;
#pragma unroll 2
    for (int pixel = first_pixel; pixel < patches.patch_pixels; pixel += pixel_step) {
      const auto [x, y] = patches.patch_width.split(pixel);
      copy_async(
          patch, corner + static_cast<unsigned>(y * width + x) * uint64_t{stride},
          static_cast<unsigned>(top + y) < height && static_cast<unsigned>(left + x) < width);
      patch += pixel_step * patches.pitch;
    }
  }

  const Patches& patches;
  const Scalar* values;
  unsigned stride;
  int pixel_step, first_pixel, first_target;
};

/// The block takes every `step`th tile. With two buffers, one is filled while the other is used.
template <typename Fetch, typename Use>
__device__ void for_each_tile(const Patches& patches, int first, int step, int buffers, Fetch fetch,
                              Use use) {
  int next = first;
  const auto fetch_next = [&](int buffer) {
    if (next < patches.tiles) fetch(patches.tile(next), buffer);
    close_copy_group();
    next += step;
  };
#pragma unroll 1
  for (int buffer = 0; buffer < buffers; ++buffer) fetch_next(buffer);
  for (int index = first, buffer = 0; index < patches.tiles; index += step, buffer ^= buffers - 1) {
    buffers == 1 ? await_copy_groups<0>() : await_copy_groups<1>();
    __syncthreads();
    use(patches.tile(index), buffer);
    if (next < patches.tiles) __syncthreads();
    fetch_next(buffer);
  }
}

/// A warp multiplies 16 deep: `Rows` times 16 rows with `Columns` columns, which start at the
/// lane's `right` and lie `column_stride` apart.
template <bool RightIsTurned, int Rows, int Eighths, typename Scalar>
__device__ void multiply_step(float (&sums)[Rows][Eighths][4], const uint32_t (&left)[Rows][4],
                              const Scalar* right, int column_stride) {
#pragma unroll
  for (int n = 0; n < Eighths; n += 2) {
    uint32_t b[4];
    load_matrices<RightIsTurned>(b, right + 8 * n * column_stride);
#pragma unroll
    for (int m = 0; m < Rows; ++m) {
      multiply_add<Scalar>(sums[m][n], left[m], b[0], b[1]);
      multiply_add<Scalar>(sums[m][n + 1], left[m], b[2], b[3]);
    }
  }
}

/// The widest that wastes at most a quarter.
inline int columns_for(int channels) {
  int columns = 64;
  while (columns > 16 && 4 * channels < 3 * tiles_for(channels, columns) * columns) columns /= 2;
  return columns;
}

/// Where a window is one pixel, all pixels can count as one row, which fills every tile.
inline Convolution flattened(Convolution call) {
  if (call.side > 1 || call.stride > 1) return call;
  call.from = call.to = {1, call.batch * call.to.height * call.to.width};
  call.batch = 1;
  return call;
}

}  // namespace reprise::cuda
