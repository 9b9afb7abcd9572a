#pragma once

#include <ATen/core/Tensor.h>

#include "ops/anchor_loss_layout.h"

/// All shapes are fixed and nothing is read back. `distances` are logits of [batch, anchors, 4,
/// bins] and `classes` of [batch, anchors, classes].
namespace reprise::ops {

struct Anchors {
  /// Of a square image, row by row and level by level.
  Anchors(int64_t image_size, at::IntArrayRef strides, at::Device device);

  at::Tensor centres;  ///< [anchors, 4]: x, y, x, y
  at::Tensor reach;    ///< [anchors, 4]: the stride, negative towards the left and the top
};

/// [batch, anchors, 4] in pixels.
at::Tensor anchor_boxes(const at::Tensor& distances, const Anchors& anchors);

/// Gives targets to anchors by task-aligned assignment, and returns the losses of boxes, classes
/// and distributions. `targets` are [batch, rows, 5]: a class and four edges, or -1 and zeros.
at::Tensor anchor_losses(const at::Tensor& distances, const at::Tensor& classes,
                         const at::Tensor& targets, const Anchors& anchors);

at::Tensor plain_anchor_losses(const at::Tensor& distances, const at::Tensor& class_logits,
                               const at::Tensor& targets, const at::Tensor& centres,
                               const at::Tensor& reach);

}  // namespace reprise::ops
