#pragma once

#include "models/detection/detector.h"
#include "models/recipe.h"

namespace reprise::models {

/// A model that trains any Detector on a dataset of boxes. Its family adds the defaults.
Model detection_model(const std::string& name, const MakeDetector& make_detector);

}  // namespace reprise::models
