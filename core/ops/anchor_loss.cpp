#include "ops/anchor_loss.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include <numbers>

#include "ops/dispatch.h"

namespace reprise::ops {
namespace {

/// Images are assigned in groups of at most this many pairs of target and anchor, to bound memory.
constexpr int64_t most_pairs = 16 << 20;

/// The last dimension holds the edges; the others broadcast.
at::Tensor complete_iou(const at::Tensor& first, const at::Tensor& second) {
  const std::vector<at::Tensor> a = first.movedim(-1, 0).contiguous().unbind();
  const std::vector<at::Tensor> b = second.movedim(-1, 0).contiguous().unbind();
  const auto shared = [&](int axis) {
    return (a[axis + 2].minimum(b[axis + 2]) - a[axis].maximum(b[axis])).clamp_min(0);
  };
  const auto enclosing = [&](int axis) {
    return (a[axis + 2].maximum(b[axis + 2]) - a[axis].minimum(b[axis])).square();
  };
  const auto apart = [&](int axis) {
    return ((a[axis] + a[axis + 2]) / 2 - (b[axis] + b[axis + 2]) / 2).square();
  };
  const auto area = [](const auto& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto slant = [](const auto& box) {
    return ((box[2] - box[0]) / (box[3] - box[1] + iou_epsilon)).atan();
  };

  const at::Tensor both = shared(0) * shared(1);
  const at::Tensor iou = both / (area(a) + area(b) - both + iou_epsilon);
  const at::Tensor shape_gap = (slant(a) - slant(b)).square() * (4 / std::pow(std::numbers::pi, 2));
  const at::Tensor shape_weight =
      shape_gap.detach() / (shape_gap.detach() - iou.detach() + (1 + iou_epsilon));
  return iou - (apart(0) + apart(1)) / (enclosing(0) + enclosing(1) + iou_epsilon) -
         shape_weight * shape_gap;
}

at::Tensor bins_like(const at::Tensor& distances) {
  return at::arange(distance_bins, distances.options());
}

at::Tensor decoded(const at::Tensor& distances, const at::Tensor& centres,
                   const at::Tensor& reach) {
  return centres + (distances.softmax(3) * bins_like(distances)).sum(3) * reach;
}

/// For each anchor, the row of its target and its soft label, which is 0 if it has none.
struct Claims {
  at::Tensor targets, weights;
};

/// Matrices are [images, targets, anchors].
Claims claim(const at::Tensor& boxes, const at::Tensor& class_logits, const at::Tensor& targets,
             const at::Tensor& centres, const at::Tensor& reach) {
  const at::Tensor edges = targets.narrow(2, 1, 4).unsqueeze(2);
  const at::Tensor labels = targets.narrow(2, 0, 1);
  const at::Tensor overlap = complete_iou(edges, boxes.unsqueeze(1)).clamp_(0, 1);
  const at::Tensor belief = class_logits.sigmoid().sqrt_().mT().gather(
      1, labels.clamp_min(0).to(at::kLong).expand(overlap.sizes()));
  const at::Tensor score = overlap.pow(6).mul_(belief);

  at::Tensor eligible = score;
  for (int side = 0; side < 4; ++side) {
    const at::Tensor distance =
        (edges.select(3, side) - centres.select(1, side)) / reach.select(1, side);
    eligible = eligible * (distance.clamp(0, longest_distance) == distance);
  }
  const at::Tensor best = std::get<0>(eligible.topk(std::min(anchors_per_target, score.size(2))));
  const at::Tensor has_eligible = best.narrow(2, 0, 1) > 0;
  const at::Tensor pool = at::where(has_eligible, eligible, score);
  const at::Tensor least = at::where(has_eligible, best.narrow(2, -1, 1), score.amax(2, true));
  const at::Tensor claimed_overlap =
      overlap * (pool >= least.clamp_min(std::numeric_limits<float>::denorm_min()));

  const at::Tensor owner = claimed_overlap.argmax(1, true);
  const at::Tensor kept_overlap =
      claimed_overlap * (owner == at::arange(targets.size(1), owner.options()).unsqueeze(1));
  const at::Tensor kept_score = score * (kept_overlap > 0);
  const at::Tensor scale = kept_overlap.amax(2, true) / (kept_score.amax(2, true) + 1e-9);
  return {targets.gather(1, owner.mT().expand({-1, -1, 5})),
          (kept_score * scale).gather(1, owner).squeeze(1)};
}

}  // namespace

Anchors::Anchors(int64_t image_size, at::IntArrayRef strides, at::Device device) {
  std::vector<float> all_centres;
  std::vector<float> all_reach;
  for (const int64_t stride : strides) {
    const int64_t cells = image_size / stride;
    const auto size = static_cast<float>(stride);
    for (int64_t row = 0; row < cells; ++row) {
      for (int64_t column = 0; column < cells; ++column) {
        const float x = (column + 0.5F) * size;
        const float y = (row + 0.5F) * size;
        all_centres.insert(all_centres.end(), {x, y, x, y});
        all_reach.insert(all_reach.end(), {-size, -size, size, size});
      }
    }
  }
  centres = at::tensor(all_centres).view({-1, 4}).to(device);
  reach = at::tensor(all_reach).view({-1, 4}).to(device);
}

at::Tensor anchor_boxes(const at::Tensor& distances, const Anchors& anchors) {
  return decoded(distances, anchors.centres, anchors.reach);
}

at::Tensor plain_anchor_losses(const at::Tensor& distances, const at::Tensor& class_logits,
                               const at::Tensor& targets, const at::Tensor& centres,
                               const at::Tensor& reach) {
  const at::Tensor predicted = decoded(distances, centres, reach);
  std::vector<at::Tensor> rows;
  std::vector<at::Tensor> shares;
  const int64_t group = std::max<int64_t>(most_pairs / (targets.size(1) * predicted.size(1)), 1);
  for (int64_t first = 0; first < targets.size(0); first += group) {
    const auto part = [&](const at::Tensor& whole) {
      return whole.detach().slice(0, first, first + group);
    };
    const Claims assignment =
        claim(part(predicted), part(class_logits), part(targets), centres, reach);
    rows.push_back(assignment.targets);
    shares.push_back(assignment.weights);
  }
  const at::Tensor assigned = at::cat(rows);
  const at::Tensor weights = at::cat(shares);
  const at::Tensor total = weights.sum().clamp_min(1);
  // An anchor without a target gets a box of its own, since 0 times NaN is NaN.
  const at::Tensor edges =
      at::where(weights.unsqueeze(2) > 0, assigned.narrow(2, 1, 4), centres + reach);

  const at::Tensor is_class =
      assigned.narrow(2, 0, 1) == at::arange(class_logits.size(2), assigned.options());
  const at::Tensor classes = at::binary_cross_entropy_with_logits(
      class_logits, is_class * weights.unsqueeze(2), {}, {}, at::Reduction::Sum);
  const at::Tensor stride = reach.narrow(1, 2, 1);
  const at::Tensor box = ((1 - complete_iou(predicted / stride, edges / stride)) * weights).sum();
  // The true distance lies between two bins, and each counts by how near it is.
  const at::Tensor wanted = ((edges - centres) / reach).clamp(0, longest_distance);
  const at::Tensor nearness = (1 - (wanted.unsqueeze(3) - bins_like(distances)).abs()).clamp_min(0);
  const at::Tensor distribution =
      ((distances.log_softmax(3) * nearness).sum({2, 3}) * weights).sum() / -4;
  return at::stack({box, classes, distribution}) / total;
}

at::Tensor anchor_losses(const at::Tensor& distances, const at::Tensor& classes,
                         const at::Tensor& targets, const Anchors& anchors) {
  return differentiable<plain_anchor_losses>("reprise::anchor_losses", distances, classes, targets,
                                             anchors.centres, anchors.reach);
}

TORCH_LIBRARY_FRAGMENT(reprise, library) { library.def("anchor_losses", plain_anchor_losses); }

}  // namespace reprise::ops
