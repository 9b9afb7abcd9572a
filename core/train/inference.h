#pragma once

#include "run/detection.h"

namespace reprise::train {

/// Both throw InputError.
run::Detections detect(const run::DetectRequest& request, const run::OnProgress& progress);
int64_t export_weights(const std::string& weights, const std::string& file);

}  // namespace reprise::train
