#pragma once

#include <ATen/ops/empty.h>

#include "cuda/binding.h"
#include "cuda/maps.h"

/// Between tensors of [batch, channels, height, width] and the kernels' maps.
namespace reprise::cuda {

inline int32_t pixels_in(const at::Tensor& map) {
  const int64_t pixels = map.size(0) * map.size(2) * map.size(3);
  TORCH_CHECK(pixels < 1 << 30, "a batch has more than 2^30 pixels");
  return static_cast<int32_t>(pixels);
}

inline Extent extent_of(const at::Tensor& map) {
  return {static_cast<int32_t>(map.size(2)), static_cast<int32_t>(map.size(3))};
}

inline int64_t pixel_stride(const at::Tensor& map) {
  for (const int dimension : {3, 2, 0}) {
    if (map.size(dimension) > 1) return map.stride(dimension);
  }
  return map.size(1);
}

/// The tensor, or a copy, in the layout of a Map.
inline at::Tensor by_pixel(const at::Tensor& map) {
  int64_t stride = pixel_stride(map);
  bool fits = map.size(1) == 1 || map.stride(1) == 1;
  for (const int dimension : {3, 2, 0}) {
    fits = fits && (map.size(dimension) == 1 || map.stride(dimension) == stride);
    stride *= map.size(dimension);
  }
  return fits ? map : map.contiguous(at::MemoryFormat::ChannelsLast);
}

inline Map map_of(const at::Tensor& map) {
  if (!map.defined()) return {};
  return {map.data_ptr(), static_cast<int32_t>(pixel_stride(map)),
          static_cast<int32_t>(map.size(1))};
}

/// With the batch, type and device of `like`.
inline at::Tensor new_map(const at::Tensor& like, int64_t channels, Extent extent) {
  return at::empty({like.size(0), channels, extent.height, extent.width}, like.options(),
                   at::MemoryFormat::ChannelsLast);
}

}  // namespace reprise::cuda
