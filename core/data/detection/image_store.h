#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "run/detection.h"

namespace reprise::data {

/// Bytes on the host. Up to a quarter of the memory they lie there, and beyond it in a nameless
/// file in the cache. Throws InputError.
at::Tensor room_for_pixels(int64_t bytes);

/// How an image takes up a square: in proportion at its top left, or all of it.
enum class Fit { letterbox, stretch };

/// Images that are decoded once and scaled, each into its own square in `pixels()`.
class ImageStore {
 public:
  struct Extent {
    int32_t width = 0;
    int32_t height = 0;
  };

  /// Fills in the pictures' own sizes. Throws InputError.
  ImageStore(std::span<run::Picture> pictures, int64_t size, const run::OnProgress& progress,
             Fit fit = Fit::letterbox);

  static int64_t bytes_for(size_t count, int64_t size) {
    return static_cast<int64_t>(count) * size * size * 3;
  }

  /// uint8 [images, size, size, 3]
  const at::Tensor& pixels() const { return pixels_; }
  Extent extent(int64_t image) const { return extents_[image]; }
  void move_to(at::Device device) { pixels_ = pixels_.to(device); }

 private:
  at::Tensor pixels_;
  std::vector<Extent> extents_;
};

}  // namespace reprise::data
