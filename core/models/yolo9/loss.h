#pragma once

#include "models/yolo9/network.h"

namespace reprise::models::yolo9 {

/// Each is weighted; their sum is the loss.
struct LossTerms {
  at::Tensor box, classes, distribution;
};

/// The anchors of one image size, the boxes that logits stand for, and their loss. All shapes are
/// fixed and nothing is read back.
class Criterion {
 public:
  Criterion(int64_t image_size, at::Device device);

  /// [batch, anchors, 4] in pixels.
  at::Tensor boxes(const at::Tensor& distance_logits) const;
  LossTerms loss(const Logits& logits, const at::Tensor& targets) const;

 private:
  /// For each anchor, the row of its target and its soft label, which is 0 if it has none.
  struct Assignment {
    at::Tensor targets, weights;
  };

  Assignment assign(const at::Tensor& boxes, const at::Tensor& class_logits,
                    const at::Tensor& targets) const;

  at::Tensor centres_;  ///< [anchors, 4]: x, y, x, y
  at::Tensor reach_;    ///< [anchors, 4]: the stride, negative towards the left and the top
  at::Tensor bins_;
};

}  // namespace reprise::models::yolo9
