#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

#include "run/detection.h"

namespace reprise::data {

/// A folder with a folder of images for each class, or with `train` and `val` that have those.
struct ImageClasses {
  /// Lists the images and reads none. Throws InputError.
  explicit ImageClasses(const std::filesystem::path& folder);

  /// uint8 [images, height, width, 3]: the middle of each image, scaled to fill that size.
  at::Tensor decode(int64_t height, int64_t width, const run::OnProgress& progress) const;

  std::vector<std::string> names;  ///< Sorted, as torchvision's ImageFolder numbers them.
  std::vector<std::filesystem::path> files;
  std::vector<int64_t> labels;
  int64_t validation_count = 0;  ///< Those of `val`, which come last.
};

}  // namespace reprise::data
