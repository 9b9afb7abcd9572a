#pragma once

#include "cuda/kernels.h"

namespace reprise::cuda {

/// Cuts the rows of `input` into `parts` and writes the sum of each as a row of `output`.
void launch_sum_rows(Array input, int64_t rows, int64_t width, Array output, int64_t parts);

}  // namespace reprise::cuda
