#pragma once

#include "data/detection/image_store.h"
#include "models/detection/detector.h"
#include "models/recipe.h"

namespace reprise::models {

struct FindOptions {
  int64_t batch = 16;
  double confidence = 0.001;
  double overlap = 0.65;
};

/// Sets `found` of each picture. `store` has their pixels, on the host or on the device.
void find_boxes(Detector& detector, const data::ImageStore& store, std::span<run::Picture> pictures,
                const FindOptions& options, const Repeat& repeat);

}  // namespace reprise::models
