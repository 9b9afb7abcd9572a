#pragma once

#include <ATen/core/Tensor.h>

#include "ops/deformable_layout.h"

namespace reprise::ops {

/// Each head of each query reads its 16 channels of `values`, [batch, side, side, channels], at two
/// points: bilinear, and zero outside. `boxes` are fp32 [batch, queries, 4]: centre and size as
/// shares of the side. `reads`, [batch, queries, heads * 6], has the points' offsets from the
/// centre in quarters of the size, by head, point and axis, and then the logits of their weights.
/// Returns [batch, queries, channels]. Its backward gives the same bits every time.
at::Tensor deformable_attention(const at::Tensor& values, const at::Tensor& reads,
                                const at::Tensor& boxes);

Deformable deformable_in(const at::Tensor& values, const at::Tensor& reads,
                         const at::Tensor& boxes);
DeformableGradients deformable_gradients_in(const at::Tensor& gradient, const at::Tensor& largest,
                                            const at::Tensor& of_values, const at::Tensor& of_reads,
                                            const at::Tensor& of_boxes);

}  // namespace reprise::ops
