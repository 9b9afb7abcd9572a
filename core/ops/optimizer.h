#pragma once

#include <ATen/core/Tensor.h>

#include "ops/optimizer_layout.h"

namespace reprise::ops {

/// Adds each of `gradients`, which are contiguous, to `flat` at its offset, and marks its row.
void add_gradients(const at::Tensor& flat, const at::Tensor& rows, at::TensorList gradients,
                   at::IntArrayRef offsets, at::IntArrayRef row_indices);

/// Clips, decides whether the step counts, updates values, their low-precision copy `working` and
/// the EMA, and clears the gradients. It allocates nothing. `second`, `ema` and `working` are empty
/// where there are none. Gradients that were never summed can come as `fresh`, which is like adding
/// them first; `gradients` then has to be clear.
void update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& first,
            const at::Tensor& second, const at::Tensor& ema, const at::Tensor& working,
            const at::Tensor& rows, const at::Tensor& control, const at::Tensor& scratch,
            const at::Tensor& owners, const at::Tensor& hyper, int64_t rule, at::TensorList fresh,
            at::IntArrayRef offsets, at::IntArrayRef row_indices);

FlatBuffers flat_buffers(const at::Tensor& values, const at::Tensor& gradients,
                         const at::Tensor& first, const at::Tensor& second, const at::Tensor& ema,
                         const at::Tensor& owners);

template <typename Struct>
Struct* structs_in(const at::Tensor& floats) {
  return reinterpret_cast<Struct*>(floats.data_ptr<float>());
}

}  // namespace reprise::ops
