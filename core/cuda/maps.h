#pragma once

#include "cuda/kernels.h"

/// The kernels of convolutional networks.
namespace reprise::cuda {

/// Pixel after pixel, image by image. It may be a slice of a wider map's channels.
struct Map {
  void* values = nullptr;
  int32_t stride = 0;
  int32_t channels = 0;

  /// For 16-bit values.
  bool is_in_packs_of(int count) const {
    return channels % count == 0 && stride % count == 0 &&
           reinterpret_cast<uintptr_t>(values) / 2 % count == 0;
  }
};

struct Extent {
  int32_t height, width;
};

constexpr int most_joined_maps = 4;

/// Of 16-bit values. The target has a multiple of 8 channels, and those left over become zeros.
struct Joining {
  Map sources[most_joined_maps];
  Map target;
  int32_t pixels;
};
void launch_join(const Joining& joining);

struct Pooling {
  Type type;
  int32_t batch, window, stride, padding;
  Extent from, to;
  Map source, target;
  uint8_t* choices;  ///< For each pooled value, the place in its window.
};
void launch_sum_pool(const Pooling& pooling, float scale);
/// Repeats each pixel `stride` times along both axes.
void launch_upsample(const Pooling& pooling);
void launch_max_pool(const Pooling& pooling);
/// `source` is the pooled values' gradient.
void launch_max_pool_backward(const Pooling& pooling);

/// Two sums for each channel, which one kernel adds to and the next reads and clears.
struct ChannelSums {
  static constexpr int most_channels = 4096;
  static constexpr int most_terms = 1024;
  static constexpr int bins = 4;

  /// Atomic additions to one cache line wait for each other, so each channel has its own.
  struct alignas(128) Channel {
    double of[2][bins];
  } channels[most_channels];
  unsigned readers[most_channels];
};
ChannelSums* channel_sums();

/// BatchNorm of one or two maps, SiLU of their sum, and a residual.
struct Normalization {
  struct Branch {
    Map input, gradient;
    const float *gain, *shift;
    float *running_mean, *running_variance;
  };
  Type type;
  int32_t pixels, channels, branch_count;
  double pixel_share;
  Branch branches[2];
  Map residual, output;  ///< In a backward, `output` is its gradient.
  bool training;
  float momentum, epsilon;
  /// [branches, 2, channels]: means and inverse deviations; the gradients of gains and shifts.
  float *moments, *gradients;
  ChannelSums* sums;  ///< Of the inputs and their squares, one branch after the other.
};
void launch_sum_channels(const Normalization& normalization);
void launch_normalize(const Normalization& normalization);
void launch_normalize_backward(const Normalization& normalization);

/// In 16-bit types, with 1×1 or 3×3 weights and half their side of padding. Maps start at multiples
/// of 16 bytes, and their strides and channels, those of each group too, are multiples of 8.
struct Convolution {
  /// Limits to a group's channels, inputs or outputs, and to those times the taps.
  static constexpr int most_channels = 512;
  static constexpr int most_window_values = 9 * 128;

  Type type;
  int32_t batch, side, stride, groups;
  Extent from, to;
  Map inputs[most_joined_maps];  ///< Taken as if they were joined.
  int32_t input_channels;
  /// [outputs, side, side, inputs of a group]. A second one is 1×1, and its outputs follow.
  const void* weights[2];
  int32_t weight_outputs[2];
  Map output;  ///< In a backward, its gradient. Channels that have no weights hold zeros.
};
/// Adds to `sums` unless it is null.
void launch_convolve(const Convolution& convolution, ChannelSums* sums);
void launch_input_gradient(const Convolution& convolution, const Map& gradient);
int64_t weight_gradient_scratch(const Convolution& convolution);
/// Writes one weight's after the other's.
void launch_weight_gradients(const Convolution& convolution, float* scratch, void* gradients);

}  // namespace reprise::cuda
