#pragma once

#include "graph/device.h"
#include "models/recipe.h"
#include "run/engine.h"

namespace reprise::train {

/// Sets up the weights, from `config.out`'s checkpoint if resuming. Throws InputError.
std::unique_ptr<run::Job> make_job(run::Task task, const run::RunConfig& config,
                                   std::unique_ptr<graph::Device> device,
                                   std::unique_ptr<models::Recipe> recipe);

}  // namespace reprise::train
