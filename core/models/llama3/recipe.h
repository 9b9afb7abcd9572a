#pragma once

#include "models/recipe.h"

namespace reprise::models::llama3 {

std::vector<Model> sizes();

}  // namespace reprise::models::llama3
