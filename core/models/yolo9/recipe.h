#pragma once

#include "models/recipe.h"

namespace reprise::models::yolo9 {

std::vector<Model> sizes();

}  // namespace reprise::models::yolo9
