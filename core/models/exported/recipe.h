#pragma once

#include "models/recipe.h"

namespace reprise::models::exported {

/// The model in a .pt2 file. Throws InputError.
Model model_in(const std::string& file);

/// Reads no weights and decodes no images. Throws InputError if the file is at fault.
run::ModelSummary summarize(const run::RunConfig& config);

}  // namespace reprise::models::exported
