#pragma once

#include "ops/optimizer_layout.h"
#include "run/options.h"

namespace reprise::train {

/// The optimizer's settings for a step, counted from 0.
ops::Hyper scheduled(const run::RunConfig& config, double peak_lr, int64_t step);

}  // namespace reprise::train
