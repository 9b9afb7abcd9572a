#pragma once

#include "models/recipe.h"

namespace reprise::models::rfdetr {

std::vector<Model> sizes();

}  // namespace reprise::models::rfdetr
