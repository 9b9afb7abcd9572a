#pragma once

#include "run/detection.h"

namespace reprise::data {

/// Calls `work` with 0 to `count` - 1 on all cores. The first exception stops the rest.
void for_each_in_parallel(int64_t count, const std::function<void(int64_t)>& work,
                          std::string_view what = {}, const run::OnProgress& progress = {});

}  // namespace reprise::data
