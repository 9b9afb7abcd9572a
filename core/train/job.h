#pragma once

#include "graph/device.h"
#include "models/recipe.h"
#include "run/engine.h"
#include "train/ranks.h"

namespace reprise::train {

/// Sets up the weights, from `config.out`'s checkpoint if resuming. Throws InputError.
std::unique_ptr<run::Job> make_job(run::Task task, const run::RunConfig& config,
                                   const models::Model& model,
                                   std::unique_ptr<graph::Device> device,
                                   const run::OnProgress& progress = {},
                                   std::shared_ptr<Ranks> ranks = one_rank());

}  // namespace reprise::train
