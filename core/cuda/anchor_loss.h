#pragma once

#include "cuda/runtime.h"
#include "ops/anchor_loss_layout.h"

namespace reprise::cuda {

/// The tensors of ops::anchor_losses, and what its kernels hand on to each other.
struct AnchorLoss {
  static constexpr int anchors_per_block = 64;

  int32_t batch, anchors, classes, target_rows;
  const float *distances, *class_logits, *targets, *centres, *reach;
  float* boxes;  ///< [batch, anchors, 4]
  /// [batch, anchors]: the bits of the best claimant's overlap, then those of its row, inverted.
  unsigned long long* claims;
  float* scores;   ///< [batch, anchors]: the score of an anchor that has a target.
  float* bests;    ///< [batch, rows, 2]: the largest overlap and score that a target has kept.
  float* partial;  ///< [blocks, 4]
  float* sums;     ///< The three losses, and what they were divided by.
};

void launch_anchor_loss(const AnchorLoss& loss);
void launch_anchor_loss_backward(const AnchorLoss& loss, const float* outer, float* of_distances,
                                 float* of_classes);

}  // namespace reprise::cuda
