#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include "cuda/anchor_loss.h"
#include "cuda/binding.h"
#include "ops/anchor_loss.h"

namespace reprise::cuda {
namespace {

at::Tensor fused_anchor_losses(const at::Tensor& distances, const at::Tensor& classes,
                               const at::Tensor& targets, const at::Tensor& centres,
                               const at::Tensor& reach) {
  if (distances.scalar_type() != at::kFloat)
    return ops::plain_anchor_losses(distances, classes, targets, centres, reach);
  const at::AutoDispatchBelowADInplaceOrView by_hand;
  Tensors kept;
  const auto floats = [&](const at::Tensor& tensor) {
    return kept.emplace_back(tensor.contiguous()).data_ptr<float>();
  };
  const auto room = [&](int64_t count) { return floats(at::empty({count}, distances.options())); };
  const int64_t items = classes.size(0) * classes.size(1);
  const AnchorLoss loss{.batch = static_cast<int32_t>(classes.size(0)),
                        .anchors = static_cast<int32_t>(classes.size(1)),
                        .classes = static_cast<int32_t>(classes.size(2)),
                        .target_rows = static_cast<int32_t>(targets.size(1)),
                        .distances = floats(distances),
                        .class_logits = floats(classes),
                        .targets = floats(targets),
                        .centres = floats(centres),
                        .reach = floats(reach),
                        .boxes = room(4 * items),
                        .claims = reinterpret_cast<unsigned long long*>(room(2 * items)),
                        .scores = room(items),
                        .bests = room(2 * targets.size(0) * targets.size(1)),
                        .partial = room(4 * (items / AnchorLoss::anchors_per_block + 1)),
                        .sums = room(4)};
  launch_anchor_loss(loss);
  at::Tensor losses = kept.back().narrow(0, 0, 3);
  attach_backward("AnchorLossesBackward", {distances, classes}, {losses},
                  [loss, kept](const Tensors& gradients, const auto&) {
                    const at::Tensor outer = gradients[0].contiguous();
                    Tensors inner = {at::empty_like(kept[0]), at::empty_like(kept[1])};
                    launch_anchor_loss_backward(loss, outer.const_data_ptr<float>(),
                                                inner[0].data_ptr<float>(),
                                                inner[1].data_ptr<float>());
                    return inner;
                  });
  return losses;
}

}  // namespace

TORCH_LIBRARY_IMPL(reprise, AutogradCUDA, library) {
  library.impl("anchor_losses", fused_anchor_losses);
}

}  // namespace reprise::cuda
