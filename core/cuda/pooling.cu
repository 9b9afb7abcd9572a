#include "cuda/kernel_tools.cuh"
#include "cuda/maps.h"

namespace reprise::cuda {

/// A thread takes one pack of one of the target's pixels.
template <typename P>
struct PooledPack {
  __device__ explicit PooledPack(const Pooling& call)
      : call(call), image(blockIdx.x / call.to.height), y(blockIdx.x % call.to.height) {
    const unsigned in_row = (blockIdx.y * blockDim.x + threadIdx.x) * P::size;
    x = in_row / call.target.channels;
    channel = in_row % call.target.channels;
  }

  __device__ bool exists() const { return x < call.to.width; }
  __device__ int64_t own_pixel() const { return int64_t{blockIdx.x} * call.to.width + x; }
  __device__ int64_t source_pixel(int row, int column) const {
    return (int64_t{image} * call.from.height + row) * call.from.width + column;
  }
  __device__ P load(int64_t pixel) const {
    return P::load(call.source.values, pixel * call.source.stride + channel);
  }

  __device__ void store(const float (&values)[P::size]) const {
    P pack;
    for (int i = 0; i < P::size; ++i) pack.set(i, values[i]);
    pack.store(call.target.values, own_pixel() * call.target.stride + channel);
  }

  /// Calls `use(place in the window, pack)` for all that is not padding.
  template <typename Use>
  __device__ void for_each_in_window(Use use) const {
    const int top = y * call.stride - call.padding;
    const int left = x * call.stride - call.padding;
    for (int row = max(top, 0); row < min(top + call.window, call.from.height); ++row) {
      for (int column = max(left, 0); column < min(left + call.window, call.from.width); ++column)
        use((row - top) * call.window + column - left, load(source_pixel(row, column)));
    }
  }

  const Pooling& call;
  int image, y, x, channel;
};

template <typename P>
__global__ void sum_pool(const __grid_constant__ Pooling call, float scale) {
  const PooledPack<P> own(call);
  await_earlier_kernels();
  if (!own.exists()) return;
  float sums[P::size] = {};
  own.for_each_in_window([&](int, const P& pack) {
    for (int i = 0; i < P::size; ++i) sums[i] += scale * pack[i];
  });
  own.store(sums);
}

template <typename P>
__global__ void upsample(const __grid_constant__ Pooling call) {
  const PooledPack<P> own(call);
  await_earlier_kernels();
  if (!own.exists()) return;
  own.load(own.source_pixel(own.y / call.stride, own.x / call.stride))
      .store(call.target.values, own.own_pixel() * call.target.stride + own.channel);
}

template <typename P>
__global__ void max_pool(const __grid_constant__ Pooling call) {
  const PooledPack<P> own(call);
  await_earlier_kernels();
  if (!own.exists()) return;
  float largest[P::size];
  for (float& value : largest) value = -INFINITY;
  Pack<uint8_t, P::size> choices = {};
  own.for_each_in_window([&](int place, const P& pack) {
    for (int i = 0; i < P::size; ++i) {
      if (pack[i] > largest[i] || pack[i] != pack[i]) {
        largest[i] = pack[i];
        choices.at[i] = place;
      }
    }
  });
  own.store(largest);
  choices.store(call.choices, own.own_pixel() * call.target.channels + own.channel);
}

/// Gathers from the windows that cover the pixel, so the order of the sum is fixed.
template <typename P>
__global__ void max_pool_backward(const __grid_constant__ Pooling call) {
  const PooledPack<P> own(call);
  const int y = own.y + call.padding;
  const int x = own.x + call.padding;
  const auto first = [&](int at) { return max(at - call.window + call.stride, 0) / call.stride; };
  await_earlier_kernels();
  if (!own.exists()) return;
  float sums[P::size] = {};
  for (int row = first(y); row <= min(y / call.stride, call.from.height - 1); ++row) {
    for (int column = first(x); column <= min(x / call.stride, call.from.width - 1); ++column) {
      const int64_t pixel = own.source_pixel(row, column);
      const P gradient = own.load(pixel);
      const auto choices =
          Pack<uint8_t, P::size>::load(call.choices, pixel * call.source.channels + own.channel);
      const int place = (y - row * call.stride) * call.window + x - column * call.stride;
      for (int i = 0; i < P::size; ++i) sums[i] += choices.at[i] == place ? gradient[i] : 0;
    }
  }
  own.store(sums);
}

template <typename Choose, typename... Further>
void launch_pooling(const Pooling& call, Choose choose, Further... further) {
  with_pack(call.type, {call.source.channels, call.source.stride}, {call.source.values},
            [&](auto pack) {
              const dim3 blocks(call.batch * call.to.height,
                                blocks_for(call.to.width * call.target.channels / pack.size));
              launch(choose(pack), {blocks}, call, further...);
            });
}

void launch_sum_pool(const Pooling& call, float scale) {
  launch_pooling(call, [](auto pack) { return &sum_pool<decltype(pack)>; }, scale);
}

void launch_upsample(const Pooling& call) {
  launch_pooling(call, [](auto pack) { return &upsample<decltype(pack)>; });
}

void launch_max_pool(const Pooling& call) {
  launch_pooling(call, [](auto pack) { return &max_pool<decltype(pack)>; });
}

void launch_max_pool_backward(const Pooling& call) {
  launch_pooling(call, [](auto pack) { return &max_pool_backward<decltype(pack)>; });
}

}  // namespace reprise::cuda
