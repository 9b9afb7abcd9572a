#include "models/rfdetr/loss.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/where.h>

#include "ops/assignment.h"
#include "profile/scope.h"

namespace reprise::models::rfdetr {
namespace {

constexpr double focal_alpha = 0.25;
constexpr double class_cost_weight = 2;
constexpr double distance_weight = 5;
constexpr double overlap_weight = 2;

/// Between boxes that have their coordinates first, and broadcast in the other dimensions.
struct Likeness {
  at::Tensor distance, iou, giou;
};

at::Tensor area_of(const at::Tensor& sizes) {
  const std::vector<at::Tensor> sides = sizes.unbind();
  return sides[0] * sides[1];
}

/// The second boxes have areas, so nothing is divided by 0.
Likeness likeness_of(const at::Tensor& first, const at::Tensor& second) {
  const auto edges_of = [](const at::Tensor& boxes) {
    const std::vector<at::Tensor> parts = boxes.chunk(2);
    const at::Tensor size = parts[1].clamp_min(0);
    return std::tuple(parts[0].sub(size, 0.5), parts[0].add(size, 0.5), area_of(size));
  };
  const auto [low, high, area] = edges_of(first);
  const auto [other_low, other_high, other_area] = edges_of(second);
  const at::Tensor shared =
      area_of((high.minimum(other_high) - low.maximum(other_low)).clamp_min(0));
  const at::Tensor hull = area_of(high.maximum(other_high) - low.minimum(other_low));
  const at::Tensor covered = area + other_area - shared;
  const at::Tensor iou = shared / covered;
  return {(first - second).abs().sum(0), iou, iou - (hull - covered) / hull};
}

at::Tensor coordinates_first(const at::Tensor& boxes) { return boxes.movedim(-1, 0).contiguous(); }

/// From [batch, rows, ...] to [1, batch, 1, rows, ...], which broadcasts over outputs and groups.
at::Tensor for_all_groups(const at::Tensor& of_targets) {
  return of_targets.unsqueeze(1).unsqueeze(0);
}

/// A matched query's class is trained towards a blend of its score and its IoU, and every other
/// logit towards nothing, weighed by the square of its score. `labels` are -1 without a match.
at::Tensor class_losses(const at::Tensor& logits, const at::Tensor& labels, const at::Tensor& iou) {
  const at::Tensor scores = logits.sigmoid();
  const at::Tensor own_score = scores.detach().gather(4, labels.clamp_min(0));
  const at::Tensor aim = (own_score.pow(focal_alpha) * iou.pow(1 - focal_alpha)).clamp_min(0.01);
  const at::Tensor is_own = labels == at::arange(logits.size(4), labels.options());
  const at::Tensor against = at::where(is_own, 1 - aim, scores.square());
  return against * logits - at::log_sigmoid(logits) * against.addcmul(is_own, aim);
}

}  // namespace

Targets::Targets(const at::Tensor& rows, int64_t side) : labels(rows.select(2, 0).to(at::kLong)) {
  const at::Tensor is_real = labels >= 0;
  const at::Tensor low = rows.narrow(2, 1, 2) / side;
  const at::Tensor high = at::where(is_real.unsqueeze(2), rows.narrow(2, 3, 2) / side, 1);
  boxes = at::cat({(low + high) / 2, high - low}, 2);
  counts = is_real.sum(1);
}

at::Tensor matching_costs(const Guesses& guesses, const Targets& targets) {
  const at::NoGradGuard no_gradients;
  const Likeness likeness =
      likeness_of(coordinates_first(guesses.boxes).unsqueeze(4),
                  coordinates_first(for_all_groups(targets.boxes)).unsqueeze(5));
  const at::Tensor labels = for_all_groups(targets.labels.clamp_min(0)).unsqueeze(4);
  const at::Tensor logits = guesses.logits.mT().gather(3, labels.expand_as(likeness.iou));
  const at::Tensor scores = logits.sigmoid();
  const at::Tensor of_class = (1 - focal_alpha) * scores.square() * at::log_sigmoid(-logits) -
                              focal_alpha * (1 - scores).square() * at::log_sigmoid(logits);
  return (class_cost_weight * of_class)
      .add_(likeness.distance, distance_weight)
      .sub_(likeness.giou, overlap_weight);
}

at::Tensor match(const Guesses& guesses, const Targets& targets) {
  const profile::Scope scope("matcher");
  return ops::assign(matching_costs(guesses, targets), targets.counts.unsqueeze(1));
}

LossTerms loss_terms(const Guesses& guesses, const Targets& targets) {
  const at::Tensor rows = match(guesses, targets).unsqueeze(4);
  const at::Tensor is_matched = rows >= 0;
  const auto of_own_target = [&](const at::Tensor& all) {
    const at::Tensor spread = for_all_groups(all).expand({rows.size(0), -1, rows.size(2), -1, -1});
    return spread.gather(3, rows.clamp_min(0).expand({-1, -1, -1, -1, all.size(2)}));
  };
  const at::Tensor labels = at::where(is_matched, of_own_target(targets.labels.unsqueeze(2)), -1);
  const Likeness likeness =
      likeness_of(coordinates_first(guesses.boxes).unsqueeze(5),
                  coordinates_first(of_own_target(targets.boxes)).unsqueeze(5));
  const at::Tensor pairs = (targets.counts.sum() * rows.size(2)).clamp_min(1);
  const auto mean = [&](const at::Tensor& losses) { return losses.flatten(1).sum(1) / pairs; };
  return {mean(class_losses(guesses.logits, labels, likeness.iou.detach())),
          distance_weight * mean(at::where(is_matched, likeness.distance, 0)),
          overlap_weight * mean(at::where(is_matched, 1 - likeness.giou, 0))};
}

}  // namespace reprise::models::rfdetr
