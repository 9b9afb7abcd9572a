#include "cuda/channel_sums.cuh"

namespace reprise::cuda {

__device__ ChannelSums the_channel_sums;

constexpr int most_block_channels = 64;
constexpr int rows_in_flight = 4;

/// A block takes `lanes` packs of every pixel in its share of the rows.
template <typename P>
struct Stripe {
  __device__ Stripe(const Normalization& call, int lanes)
      : call(call),
        lanes(lanes),
        width(lanes * P::size),
        first(blockIdx.y * width),
        offset((threadIdx.x & (lanes - 1)) * P::size) {
    lane_bits = __ffs(lanes) - 1;
  }

  __device__ P load(const Map& map, int row) const {
    return P::load(map.values, int64_t{row} * map.stride + first + offset);
  }
  __device__ void store(const P& pack, const Map& map, int row) const {
    pack.store(map.values, int64_t{row} * map.stride + first + offset);
  }

  /// Calls `use(branch, channel, its place in the block)` on one thread for each.
  template <typename Use>
  __device__ void for_each_channel(Use use) const {
    const int branch = threadIdx.x / most_block_channels;
    const int place = threadIdx.x % most_block_channels;
    if (branch < call.branch_count && place < width && first + place < call.channels)
      use(branch, first + place, place);
  }

  /// Prefetches the weights while it waits, and the inputs too if they date from the forward.
  __device__ void await_inputs(bool inputs_are_old) const {
    for_each_channel([&](int b, int channel, int) {
      const Normalization::Branch& branch = call.branches[b];
      const float* moments = call.moments + 2 * b * call.channels;
      if (blockIdx.x > 0) return;
      const float* vectors[] = {
          branch.gain, branch.shift,           branch.running_mean, branch.running_variance,
          moments,     moments + call.channels};
      for (const float* vector : vectors) prefetch(vector + channel);
    });
    const int step = gridDim.x * (threads >> lane_bits);
    for (int i = 0, row = first_row(); inputs_are_old && i < rows_in_flight && row < end();
         ++i, row += step) {
      for (int b = 0; b < call.branch_count; ++b) {
        const Map& map = call.branches[b].input;
        prefetch(static_cast<const char*>(map.values) +
                 (int64_t{row} * map.stride + first + offset) * (sizeof(P) / P::size));
      }
    }
    await_earlier_kernels();
  }

  __device__ int first_row() const { return (blockIdx.x * threads + threadIdx.x) >> lane_bits; }
  __device__ int end() const { return first + offset < call.channels ? call.pixels : 0; }

  /// The first rows are on their way while `prepare` runs.
  template <typename Fetch, typename Prepare, typename Use>
  __device__ void sweep(Fetch fetch, Prepare prepare, Use use) const {
    const int step = gridDim.x * (threads >> lane_bits);
    const int end = this->end();
    int row = first_row();
    decltype(fetch(0)) fetched[rows_in_flight];
    const auto fetch_all = [&] {
      for (int i = 0; i < rows_in_flight; ++i) {
        if (row + i * step < end) fetched[i] = fetch(row + i * step);
      }
    };
    fetch_all();
    prepare();
    while (row < end) {
#pragma unroll
      for (int i = 0; i < rows_in_flight; ++i) {
        if (row + i * step < end) use(row + i * step, fetched[i]);
      }
      row += rows_in_flight * step;
      fetch_all();
    }
  }

  __device__ void add_sums(int branch, const float (&own)[2][P::size]) const {
    __shared__ float scratch[channel_scratch_size(threads, P::size)];
    const int start = branch * call.channels;
    add_channel_sums<threads>(
        own, lanes, [&](int lane, int i) { return start + first + lane * P::size + i; },
        start + call.channels, scratch, *call.sums);
  }

  /// Once the block has read its sums.
  __device__ void count_as_reader() {
    if (threadIdx.x == 0)
      earlier_readers = atomicInc(&call.sums->readers[blockIdx.y], gridDim.x - 1);
  }

  __device__ void clear_sums_if_last_reader() const {
    if (threadIdx.x >= 32 || __shfl_sync(~0U, earlier_readers, 0) != gridDim.x - 1) return;
    for (int branch = 0; branch < call.branch_count; ++branch) {
      for (int at = first + threadIdx.x; at < min(first + width, call.channels); at += 32) {
        call.sums->channels[branch * call.channels + at] = {};
      }
    }
  }

  const Normalization& call;
  int lanes, width, first, offset, lane_bits;
  unsigned earlier_readers = 0;
};

/// Of each channel that a thread or a block has, in each branch.
template <int Branches, int Count>
struct Factors {
  float scale[Branches][Count], shift[Branches][Count];
  float mean[Branches][Count], drift[Branches][Count], tilt[Branches][Count];
};

template <typename P, int Branches>
struct Pixel {
  P inputs[Branches];
  P other;  ///< The residual, or the output's gradient.

  __device__ float normalized(const Factors<Branches, P::size>& own, int i) const {
    float sum = 0;
    for (int b = 0; b < Branches; ++b) sum += inputs[b][i] * own.scale[b][i] + own.shift[b][i];
    return sum;
  }

  __device__ float gradient_before_silu(const Factors<Branches, P::size>& own, int i) const {
    const float value = normalized(own, i);
    const float open = __fdividef(1, 1 + __expf(-value));
    return other[i] * open * (1 + value * (1 - open));
  }
};

template <int Branches, typename P>
__device__ auto fetcher(const Stripe<P>& stripe, const Map& other) {
  return [&](int row) {
    Pixel<P, Branches> pixel;
    for (int b = 0; b < Branches; ++b)
      pixel.inputs[b] = stripe.load(stripe.call.branches[b].input, row);
    if (other.values) pixel.other = stripe.load(other, row);
    return pixel;
  };
}

struct Moments {
  float mean, inverse_deviation;
  float drift = 0, tilt = 0;  ///< What the batch's own statistics take from an input's gradient.
};

/// Has one thread work out each channel's factors, and hands them to the others.
template <int Branches, typename P, typename Find>
__device__ void share_factors(const Stripe<P>& stripe, Factors<Branches, P::size>& own, Find find) {
  __shared__ Factors<Branches, most_block_channels> all;
  stripe.for_each_channel([&](int b, int channel, int place) {
    const float gain = stripe.call.branches[b].gain[channel];
    const float shift = stripe.call.branches[b].shift[channel];
    const Moments moments = find(b, channel);
    const float scale = gain * moments.inverse_deviation;
    all.scale[b][place] = scale;
    all.shift[b][place] = shift - moments.mean * scale;
    all.mean[b][place] = moments.mean;
    all.drift[b][place] = moments.drift;
    all.tilt[b][place] = moments.tilt;
  });
  __syncthreads();
  for (int b = 0; b < Branches; ++b) {
    for (int i = 0; i < P::size; ++i) {
      own.scale[b][i] = all.scale[b][stripe.offset + i];
      own.shift[b][i] = all.shift[b][stripe.offset + i];
      own.mean[b][i] = all.mean[b][stripe.offset + i];
      own.drift[b][i] = all.drift[b][stripe.offset + i];
      own.tilt[b][i] = all.tilt[b][stripe.offset + i];
    }
  }
}

__device__ inline Moments moments_of_batch(const Normalization& call, int b, int channel) {
  const Normalization::Branch& branch = call.branches[b];
  const float running_mean = branch.running_mean[channel];
  const float running_variance = branch.running_variance[channel];
  if (!call.training) return {running_mean, rsqrtf(running_variance + call.epsilon)};
  const double share = call.pixel_share;
  const double mean = read_sum(*call.sums, 0, b * call.channels + channel) * share;
  float variance = read_sum(*call.sums, 1, b * call.channels + channel) * share - mean * mean;
  if (variance < 0) variance = 0;
  const Moments moments{static_cast<float>(mean), rsqrtf(variance + call.epsilon)};
  if (blockIdx.x == 0) {
    const float unbiased = variance * __fdividef(call.pixels, max(call.pixels - 1, 1));
    branch.running_mean[channel] = running_mean + call.momentum * (moments.mean - running_mean);
    branch.running_variance[channel] =
        running_variance + call.momentum * (unbiased - running_variance);
    call.moments[2 * b * call.channels + channel] = moments.mean;
    call.moments[(2 * b + 1) * call.channels + channel] = moments.inverse_deviation;
  }
  return moments;
}

__device__ inline Moments saved_moments(const Normalization& call, int b, int channel) {
  return {call.moments[2 * b * call.channels + channel],
          call.moments[(2 * b + 1) * call.channels + channel]};
}

template <typename P, int Branches>
__global__ void __launch_bounds__(threads)
    batch_norm_sums(const __grid_constant__ Normalization call, int lanes) {
  const Stripe<P> stripe(call, lanes);
  const Map nothing;
  float sums[Branches][2][P::size] = {};
  await_earlier_kernels();
  stripe.sweep(
      fetcher<Branches>(stripe, nothing), [] {},
      [&](int, const auto& pixel) {
        for (int b = 0; b < Branches; ++b) {
          for (int i = 0; i < P::size; ++i) {
            sums[b][0][i] += pixel.inputs[b][i];
            sums[b][1][i] += pixel.inputs[b][i] * pixel.inputs[b][i];
          }
        }
      });
#pragma unroll
  for (int b = 0; b < Branches; ++b) stripe.add_sums(b, sums[b]);
}

template <typename P, int Branches>
__global__ void __launch_bounds__(threads)
    batch_norm_silu(const __grid_constant__ Normalization call, int lanes) {
  Stripe<P> stripe(call, lanes);
  Factors<Branches, P::size> own;
  stripe.await_inputs(false);
  stripe.sweep(
      fetcher<Branches>(stripe, call.residual),
      [&] {
        share_factors(stripe, own, [&](int b, int at) { return moments_of_batch(call, b, at); });
        if (call.training) stripe.count_as_reader();
      },
      [&](int row, const auto& pixel) {
        P output;
        for (int i = 0; i < P::size; ++i) {
          const float value = pixel.normalized(own, i);
          output.set(i, __fdividef(value, 1 + __expf(-value)) +
                            (call.residual.values ? pixel.other[i] : 0));
        }
        stripe.store(output, call.output, row);
      });
  if (call.training) stripe.clear_sums_if_last_reader();
}

template <typename P, int Branches>
__global__ void __launch_bounds__(threads)
    batch_norm_silu_backward_sums(const __grid_constant__ Normalization call, int lanes) {
  const Stripe<P> stripe(call, lanes);
  Factors<Branches, P::size> own;
  float sums[Branches][2][P::size] = {};
  stripe.await_inputs(true);
  stripe.sweep(
      fetcher<Branches>(stripe, call.output),
      [&] {
        share_factors(stripe, own, [&](int b, int at) { return saved_moments(call, b, at); });
      },
      [&](int, const auto& pixel) {
        for (int i = 0; i < P::size; ++i) {
          const float gradient = pixel.gradient_before_silu(own, i);
          for (int b = 0; b < Branches; ++b) {
            sums[b][0][i] += gradient;
            sums[b][1][i] += gradient * (pixel.inputs[b][i] - own.mean[b][i]);
          }
        }
      });
#pragma unroll
  for (int b = 0; b < Branches; ++b) stripe.add_sums(b, sums[b]);
}

template <typename P, int Branches>
__global__ void __launch_bounds__(threads)
    batch_norm_silu_backward(const __grid_constant__ Normalization call, int lanes) {
  Stripe<P> stripe(call, lanes);
  Factors<Branches, P::size> own;
  const auto with_drift_and_tilt = [&](int b, int channel) {
    Moments moments = saved_moments(call, b, channel);
    const float of_shift = read_sum(*call.sums, 0, b * call.channels + channel);
    const float of_gain =
        read_sum(*call.sums, 1, b * call.channels + channel) * moments.inverse_deviation;
    if (blockIdx.x == 0) {
      call.gradients[2 * b * call.channels + channel] = of_gain;
      call.gradients[(2 * b + 1) * call.channels + channel] = of_shift;
    }
    moments.drift = of_shift * static_cast<float>(call.pixel_share);
    moments.tilt = of_gain * moments.inverse_deviation * static_cast<float>(call.pixel_share);
    return moments;
  };
  stripe.await_inputs(false);
  stripe.sweep(
      fetcher<Branches>(stripe, call.output),
      [&] {
        share_factors(stripe, own, with_drift_and_tilt);
        stripe.count_as_reader();
      },
      [&](int row, const auto& pixel) {
        P gradients[Branches];
        for (int i = 0; i < P::size; ++i) {
          const float gradient = pixel.gradient_before_silu(own, i);
          for (int b = 0; b < Branches; ++b) {
            const float centred = pixel.inputs[b][i] - own.mean[b][i];
            gradients[b].set(
                i, own.scale[b][i] * (gradient - own.drift[b][i] - centred * own.tilt[b][i]));
          }
        }
        for (int b = 0; b < Branches; ++b)
          stripe.store(gradients[b], call.branches[b].gradient, row);
      });
  stripe.clear_sums_if_last_reader();
}

/// Launches the kernel that `choose` returns for a pack and a count of branches, with at least
/// `rows` for each thread.
template <typename Choose>
void launch_over_stripes(const Normalization& call, int rows, Choose choose) {
  const auto& [a, b] = call.branches;
  // With eight values to a pack, the factors of two branches take too many registers.
  with_pack<4>(call.type,
               {call.channels, a.input.stride, a.gradient.stride, b.input.stride, b.gradient.stride,
                call.residual.stride, call.output.stride},
               {a.input.values, a.gradient.values, b.input.values, b.gradient.values,
                call.residual.values, call.output.values},
               [&](auto pack) {
                 const int packs = call.channels / pack.size;
                 int lanes = 1;
                 while (lanes < packs && lanes * pack.size < most_block_channels) lanes *= 2;
                 // Narrower stripes, where they leave no thread idle.
                 if (packs % lanes == lanes / 2 && lanes * sizeof pack >= 64) lanes /= 2;
                 const int stripes = (packs + lanes - 1) / lanes;
                 const int most =
                     std::clamp(3 * multiprocessors() / stripes, 1, ChannelSums::most_terms);
                 const int wanted = blocks_for((int64_t{call.pixels} * lanes + rows - 1) / rows);
                 launch(call.branch_count == 1 ? choose(pack, std::integral_constant<int, 1>{})
                                               : choose(pack, std::integral_constant<int, 2>{}),
                        {dim3(std::min(wanted, most), stripes)}, call, lanes);
               });
}

ChannelSums* channel_sums() {
  void* address = nullptr;
  check(cudaGetSymbolAddress(&address, the_channel_sums));
  return static_cast<ChannelSums*>(address);
}

void launch_sum_channels(const Normalization& call) {
  launch_over_stripes(call, 4, [](auto pack, auto branches) {
    return &batch_norm_sums<decltype(pack), decltype(branches)::value>;
  });
}

void launch_normalize(const Normalization& call) {
  launch_over_stripes(call, 2, [](auto pack, auto branches) {
    return &batch_norm_silu<decltype(pack), decltype(branches)::value>;
  });
}

void launch_normalize_backward(const Normalization& call) {
  launch_over_stripes(call, 4, [](auto pack, auto branches) {
    return &batch_norm_silu_backward_sums<decltype(pack), decltype(branches)::value>;
  });
  launch_over_stripes(call, 2, [](auto pack, auto branches) {
    return &batch_norm_silu_backward<decltype(pack), decltype(branches)::value>;
  });
}

}  // namespace reprise::cuda
