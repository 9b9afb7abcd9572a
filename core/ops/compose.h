#pragma once

#include <ATen/core/Tensor.h>

#include "ops/compose_layout.h"

namespace reprise::ops {

/// Mosaic, scale, shift, flip and colour in one pass. From uint8 [images, side, side, 3] and one
/// Composition a row, it makes [rows, 3, side, side] with its channels last, or squares of
/// `result_side`.
at::Tensor compose(const at::Tensor& images, const at::Tensor& plans, at::ScalarType type,
                   std::optional<int64_t> result_side = {});

}  // namespace reprise::ops
