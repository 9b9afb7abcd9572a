// A convolution and its input's gradient, as products of windows and weights.

#include "cuda/channel_sums.cuh"
#include "cuda/windows.cuh"

namespace reprise::cuda {

/// Null where the weights are zero.
template <typename Scalar>
__device__ const Scalar* weights_at(const Convolution& call, int inputs, int output, int y, int x) {
  if (output < call.weight_outputs[0]) {
    return static_cast<const Scalar*>(call.weights[0]) +
           ((output * call.side + y) * call.side + x) * inputs;
  }
  output -= call.weight_outputs[0];
  const bool is_present = output < call.weight_outputs[1] && y == call.side / 2 && x == y;
  return is_present ? static_cast<const Scalar*>(call.weights[1]) + output * inputs : nullptr;
}

template <typename Scalar>
__device__ void fetch_weights(const Convolution& call, Scalar* target, const Scalar* source,
                              int offset) {
  copy_async(target, source ? source + offset : call.weights[0], source != nullptr);
}

/// Passes the sums through shared memory, so that each thread gets eight neighbouring channels.
/// Lane i holds the pixel that its warp's row i goes to, or -1.
template <typename Scalar, int Columns, typename Product, typename Use>
__device__ void for_each_pack(const Product& product, int own_pixel, Use use) {
  // A warp's rows of the left tile are its own.
  Scalar* tile = Product::stage(0);
  __syncwarp();
  product.for_each_pair([&](int row, int column, float first, float second) {
    Pack<Scalar, 2> pair;
    pair.set(0, first);
    pair.set(1, second);
    pair.store(tile, row * tile_pitch + column);
  });
  __syncwarp();
  constexpr int lanes = Columns / 8;
#pragma unroll
  for (int first = 0; first < Product::warp_rows; first += 32 / lanes) {
    const int row = first + threadIdx.x % 32 / lanes;
    const int pixel = __shfl_sync(~0U, own_pixel, row);
    const int at =
        (threadIdx.x / 32 * Product::warp_rows + row) * tile_pitch + threadIdx.x % lanes * 8;
    if (pixel >= 0) use(pixel, Pack<Scalar, 8>::load(tile, at));
  }
}

template <typename Scalar, int Rows, int Columns>
__global__ void __launch_bounds__(tile_threads)
    convolve(const __grid_constant__ Convolution call, const __grid_constant__ Windows windows,
             int outputs, ChannelSums* sums) {
  using Product = TileProduct<Scalar, Rows, Columns, false, false>;
  const Taps taps = taps_of_inputs(call);
  const int first = blockIdx.z * outputs + blockIdx.y * Columns;
  const int end = (blockIdx.z + 1) * outputs;
  const int channel = first + threadIdx.x % (Columns / 8) * 8;
  float own_sums[2][8] = {};
  for (int start = blockIdx.x * Rows; start < windows.places; start += gridDim.x * Rows) {
    const int place =
        start + threadIdx.x / 32 * Product::warp_rows + threadIdx.x % Product::warp_rows;
    const Windows::Row row = windows.row(place, taps, taps);
    start == blockIdx.x* Rows ? await_earlier_kernels() : __syncthreads();
    Product product;
    product.run(call.side * call.side * windows.channels.value,
                [&](int step, Scalar* left, Scalar* right) {
                  const int along = threadIdx.x % 8 * 8;
                  const Windows::Column column =
                      windows.column(step * tile_depth + along, blockIdx.z, taps, taps);
                  windows.fetch<Product::warp_rows>(row, column, left);
#pragma unroll
                  for (int turn = 0; turn < Columns / 16; ++turn) {
                    const int output = 16 * turn + threadIdx.x / 8;
                    const Scalar* weights = weights_at<Scalar>(
                        call, windows.channels.value, first + output, column.tap_y, column.tap_x);
                    fetch_weights(call, right + output * tile_pitch + along,
                                  column.exists ? weights : nullptr, column.channel);
                  }
                });
    for_each_pack<Scalar, Columns>(
        product, place < windows.places ? place : -1, [&](int pixel, auto pack) {
          if (channel < end)
            pack.store(call.output.values, int64_t{pixel} * call.output.stride + channel);
          for (int i = 0; i < 8; ++i) {
            own_sums[0][i] += pack[i];
            own_sums[1][i] += pack[i] * pack[i];
          }
        });
  }
  if (!sums) return;
  static_assert(channel_scratch_size<tile_threads, 8> * 4 <= Product::stage_size * sizeof(Scalar));
  add_channel_sums<tile_threads>(own_sums, Columns / 8, first,
                                 min(end, call.weight_outputs[0] + call.weight_outputs[1]),
                                 reinterpret_cast<float*>(shared_bytes()), *sums);
}

/// With a stride, an input pixel meets only the weights that its coordinates' remainders lead to.
/// A block takes pixels with the same remainders.
template <typename Scalar, int Rows, int Columns>
__global__ void __launch_bounds__(tile_threads)
    convolve_input_gradient(const __grid_constant__ Convolution call,
                            const __grid_constant__ Windows windows, int inputs, Map gradient) {
  using Product = TileProduct<Scalar, Rows, Columns, false, true>;
  const int halving = call.stride - 1;
  const auto taps_for = [&](int remainder) {
    const int reach = remainder + call.side / 2;
    const int first_weight = reach & halving;
    return Taps{reach >> halving, (call.side - first_weight + halving) >> halving, first_weight};
  };
  const int rest_x = blockIdx.x & halving;
  const int rest_y = blockIdx.x >> 1 & halving;
  const Taps down = taps_for(rest_y);
  const Taps across = taps_for(rest_x);
  const int place = (blockIdx.x >> 2 * halving) * Rows + threadIdx.x / 32 * Product::warp_rows +
                    threadIdx.x % Product::warp_rows;
  const Windows::Row row = windows.row(place, down, across);
  const int y = row.y * call.stride + rest_y;
  const int x = row.x * call.stride + rest_x;
  const bool exists = place < windows.places && y < call.from.height && x < call.from.width;
  constexpr int lanes = Columns / 8;
  await_earlier_kernels();
  Product product;
  product.run(down.count * across.count * windows.channels.value, [&](int step, Scalar* left,
                                                                      Scalar* right) {
    const int along = threadIdx.x % 8 * 8;
    const Windows::Column column =
        windows.column(step * tile_depth + along, blockIdx.z, down, across);
    windows.fetch<Product::warp_rows>(row, column, left);
#pragma unroll
    for (int turn = 0; turn < Columns / 16; ++turn) {
      const int piece = 16 * turn + threadIdx.x / 8;
      // Neighbouring threads take different rows of their eight, and so different banks.
      const int output = (piece / lanes + threadIdx.x) % 8;
      const int input = blockIdx.y * Columns + piece % lanes * 8;
      const Scalar* weights = weights_at<Scalar>(
          call, inputs, blockIdx.z * windows.channels.value + column.channel + output,
          down.first_weight + column.tap_y * call.stride,
          across.first_weight + column.tap_x * call.stride);
      fetch_weights(call, right + (along + output) * Product::right_pitch + piece % lanes * 8,
                    column.exists && input < inputs ? weights : nullptr, input);
    }
  });
  const int channel = blockIdx.y * Columns + threadIdx.x % lanes * 8;
  for_each_pack<Scalar, Columns>(
      product, exists ? (row.image * call.from.height + y) * call.from.width + x : -1,
      [&](int pixel, auto pack) {
        if (channel >= inputs) return;
        pack.store(gradient.values,
                   int64_t{pixel} * gradient.stride + blockIdx.z * inputs + channel);
      });
}

/// Large tiles read less, but the GPU has to be filled first.
static TileSize tile_for(int64_t rows, int columns) {
  TileSize tile{128, tile_columns_for(columns)};
  const auto blocks = [&] { return tiles_for(rows, tile.rows) * tiles_for(columns, tile.columns); };
  if (blocks() < TEMP("ROWS_FILL", 2) * multiprocessors()) tile.rows = 64;
  while (tile.columns > 16 && 4 * blocks() < TEMP("COL_FILL", 3) * multiprocessors())
    tile.columns /= 2;
  return tile;
}

void launch_convolve(const Convolution& call, ChannelSums* sums) {
  const Windows windows = windows_of_inputs(call);
  const int outputs = call.output.channels / call.groups;
  const TileSize tile = tile_for(int64_t{windows.places} * call.groups, outputs);
  // Where blocks have to take several tiles, all take as many.
  const int row_tiles = tiles_for(windows.places, tile.rows);
  const dim3 blocks(tiles_for(row_tiles, tiles_for(row_tiles, ChannelSums::most_terms)),
                    tiles_for(outputs, tile.columns), call.groups);
  with_tile(call.type, tile, [&](auto scalar, auto rows, auto columns) {
    using Product = TileProduct<decltype(scalar), rows.value, columns.value, false, false>;
    launch(convolve<decltype(scalar), rows.value, columns.value>,
           {blocks, tile_threads,
            Product::shared_size(call.side * call.side * windows.channels.value)},
           call, windows, outputs, sums);
  });
}

void launch_input_gradient(const Convolution& call, const Map& gradient) {
  Windows windows = windows_of_inputs(call);
  windows.maps[0] = call.output;
  windows.extent = call.to;
  windows.channels = Divisor(call.output.channels / call.groups);
  windows.step = 1;
  windows.direction = -1;
  const int inputs = call.input_channels / call.groups;
  const int remainders = call.stride * call.stride;
  const int taps = tiles_for(call.side, call.stride);
  const TileSize tile = tile_for(int64_t{windows.places} * remainders * call.groups, inputs);
  const dim3 blocks(tiles_for(windows.places, tile.rows) * remainders,
                    tiles_for(inputs, tile.columns), call.groups);
  with_tile(call.type, tile, [&](auto scalar, auto rows, auto columns) {
    using Product = TileProduct<decltype(scalar), rows.value, columns.value, false, true>;
    launch(convolve_input_gradient<decltype(scalar), rows.value, columns.value>,
           {blocks, tile_threads, Product::shared_size(taps * taps * windows.channels.value)}, call,
           windows, inputs, gradient);
  });
}

}  // namespace reprise::cuda
