#pragma once

#include <span>

#include "data/detection/image_store.h"
#include "data/shuffle.h"
#include "models/detection/detector.h"
#include "ops/compose_layout.h"

namespace reprise::models {

/// Plans training images and moves their boxes. The pixels are the device's work.
class Augmenter {
 public:
  Augmenter(const std::vector<run::Picture>& pictures, const data::ImageStore& store,
            Habits::Kept kept = {})
      : pictures_(pictures),
        store_(store),
        kept_(kept),
        side_(static_cast<float>(store.pixels().size(1))) {}

  /// The image as it is, at the top left.
  ops::Composition plain(int64_t image) const;
  /// With its colours shifted and perhaps flipped. As a mosaic, it also meets three other images at
  /// one point, and the whole is scaled and shifted.
  ops::Composition varied(int64_t image, bool mosaic, data::Random& random) const;
  /// Of a stretched image: perhaps a square cut from the original, and perhaps flipped.
  ops::Composition cropped(int64_t image, data::Random& random) const;

  /// No plan has more boxes.
  int64_t most_boxes(bool mosaic) const;
  /// Writes the rows of Detector::loss. Left out are the boxes that are not kept.
  void write_targets(const ops::Composition& plan, std::span<std::array<float, 5>> rows) const;

 private:
  ops::Composition::Tile tile_of(int64_t image) const;

  const std::vector<run::Picture>& pictures_;
  const data::ImageStore& store_;
  Habits::Kept kept_;
  float side_;
};

}  // namespace reprise::models
