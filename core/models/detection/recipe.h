#pragma once

#include "models/detection/detector.h"
#include "models/recipe.h"

namespace reprise::models {

/// Trains any Detector on a dataset of boxes.
std::unique_ptr<Recipe> make_detection_recipe(const MakeDetector& make_detector,
                                              const RecipeSetup& setup);

}  // namespace reprise::models
