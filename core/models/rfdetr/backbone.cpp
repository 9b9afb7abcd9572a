#include "models/rfdetr/backbone.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include "profile/scope.h"

namespace reprise::models::rfdetr {
namespace {

constexpr int64_t vit_heads = 6;
constexpr double vit_epsilon = 1e-6;

/// From [batch, side, side, channels] to [batch * 4, cells / 4, channels].
at::Tensor quartered(const at::Tensor& map) {
  const int64_t half = map.size(1) / 2;
  return map.reshape({-1, half, 2, half, map.size(3)})
      .transpose(1, 2)
      .reshape({-1, half * half, map.size(3)});
}

at::Tensor reassembled(const at::Tensor& quarters, int64_t side) {
  return quarters.reshape({-1, 2, side / 2, side / 2, quarters.size(2)})
      .transpose(1, 2)
      .reshape({-1, side, side, quarters.size(2)});
}

/// The class token's row, and the others.
std::vector<at::Tensor> without_lead(const at::Tensor& tokens) {
  return tokens.split_with_sizes({1, tokens.size(1) - 1}, 1);
}

}  // namespace

at::Tensor resize_matrix(int64_t from, int64_t to) {
  return at::_upsample_bicubic2d_aa(at::eye(from).view({1, 1, from, from}), {to, from}, false)
      .view({to, from});
}

at::Tensor resized_positions(const at::Tensor& positions, const at::Tensor& matrix) {
  const std::vector<at::Tensor> parts = without_lead(positions);
  const int64_t channels = positions.size(2);
  const at::Tensor rows = matrix.mm(parts[1].reshape({matrix.size(1), -1}));
  const at::Tensor grid = matrix.matmul(rows.view({matrix.size(0), -1, channels}));
  return at::cat({parts[0], grid.reshape({1, -1, channels})}, 1);
}

Backbone::Backbone(const Layers& root, int64_t grid, const std::vector<int64_t>& sides,
                   at::Device device) {
  declare_transformer(root.in("backbone.0.encoder.encoder"), grid);
  declare_projector(root.in("backbone.0.projector.stages.0"));
  const at::Tensor deviation = at::tensor({0.229F, 0.224F, 0.225F});
  color_gain_ = (1 / deviation).to(device);
  color_shift_ = (-at::tensor({0.485F, 0.456F, 0.406F}) / deviation).to(device);
  for (const int64_t side : sides) {
    if (side != grid * patch) resizes_[side] = resize_matrix(grid, side / patch).to(device);
  }
}

void Backbone::declare_transformer(const Layers& vit, int64_t grid) {
  const Initializer small = normal(0.02);
  const Layers embeddings = vit.in("embeddings");
  class_token_ = &embeddings.tensor("cls_token", {1, 1, vit_width}, small, true);
  // Never used, but in every checkpoint.
  embeddings.tensor("mask_token", {1, vit_width}, constant(0));
  positions_ =
      &embeddings.tensor("position_embeddings", {1, grid * grid + 1, vit_width}, small, true);
  const Layers projection = embeddings.in("patch_embeddings.projection");
  Parameter& kernel = projection.tensor("weight", {vit_width, 3, patch, patch}, small);
  kernel.channels_last = true;
  patch_weight_ = &kernel;
  patch_bias_ = &projection.tensor("bias", {vit_width}, constant(0));

  for (int64_t index = 0; index < vit_blocks; ++index) {
    const Layers block = vit.in(fmt::format("encoder.layer.{}", index));
    const auto scale = [&](const char* name) {
      return &block.in(name).tensor("lambda1", {vit_width}, constant(1), true);
    };
    blocks_.push_back(
        {block.in("norm1").norm(vit_width, vit_epsilon),
         block.in("attention")
             .in_each("attention", {"query", "key", "value"})
             .linear(vit_width, vit_width, {small}),
         block.in("attention").in("output.dense").linear(vit_width, vit_width, {small}),
         scale("layer_scale1"), block.in("norm2").norm(vit_width, vit_epsilon),
         block.in("mlp").in("fc1").linear(vit_width, 4 * vit_width, {small}),
         block.in("mlp").in("fc2").linear(4 * vit_width, vit_width, {small}),
         scale("layer_scale2")});
  }
  feature_norm_ = vit.in("layernorm").norm(vit_width, vit_epsilon);
}

void Backbone::declare_projector(const Layers& projector) {
  const auto unit = [&](const std::string& name, int64_t inputs, int64_t outputs, int64_t kernel) {
    Parameter& weight = projector.in(name).tensor("conv.weight", {outputs, inputs, kernel, kernel},
                                                  by_fan_in(inputs * kernel * kernel));
    weight.channels_last = true;
    return Unit{name, &weight, projector.in(name).in("bn").norm(outputs, vit_epsilon)};
  };
  constexpr int64_t half = memory_width / 2;
  entry_ = unit("0.cv1", 4 * vit_width, memory_width, 1);
  for (size_t stage = 0; stage < stages_.size(); ++stage) {
    for (size_t turn = 0; turn < 2; ++turn)
      stages_[stage][turn] = unit(fmt::format("0.m.{}.cv{}", stage, turn + 1), half, half, 3);
  }
  exit_ = unit("0.cv2", 5 * half, memory_width, 1);
  memory_norm_ = projector.in("1").norm(memory_width, vit_epsilon);
}

at::Tensor Backbone::Unit::operator()(const at::Tensor& map) const {
  const profile::Scope scope(name);
  const at::ScalarType type = weight->tensor.scalar_type();
  const at::Tensor convolved = at::conv2d(map.to(type).contiguous().permute({0, 3, 1, 2}),
                                          weight->tensor, {}, 1, weight->tensor.size(2) / 2);
  return at::silu(norm({convolved.permute({0, 2, 3, 1})})).to(type);
}

at::Tensor Backbone::embed(const at::Tensor& images) const {
  const profile::Scope scope("embeddings");
  const int64_t batch = images.size(0);
  const int64_t side = images.size(2);
  const int64_t cells = side / patch;
  // Patches do not overlap, so their convolution is one product.
  const at::Tensor patches = at::addcmul(color_shift_, images.permute({0, 2, 3, 1}), color_gain_)
                                 .to(patch_weight_->tensor.scalar_type())
                                 .reshape({batch, cells, patch, cells, patch * 3})
                                 .transpose(2, 3)
                                 .flatten(3);
  const at::Tensor seen = ops::linear(
      patches, patch_weight_->tensor.permute({0, 2, 3, 1}).flatten(1), patch_bias_->tensor);
  const std::vector<at::Tensor> positions =
      without_lead(positions_->tensor.size(1) == cells * cells + 1
                       ? positions_->tensor
                       : resized_positions(positions_->tensor, resizes_.at(side)));
  return at::cat({(class_token_->tensor + positions[0]).expand({4 * batch, 1, vit_width}),
                  quartered(seen + positions[1].view({cells, cells, vit_width}))},
                 1);
}

void Backbone::run_block(int64_t index, ops::Residual& tokens) const {
  const profile::Scope scope(fmt::format("encoder.layer.{}", index));
  const Block& block = blocks_[index];
  const at::ScalarType type = block.packed.weight->tensor.scalar_type();
  at::Tensor branch = block.norm1.settle(tokens, type);
  {
    const profile::Scope attention("attention");
    const bool is_global = index > 0 && index % 3 == 0;
    if (is_global) branch = branch.view({-1, 4 * branch.size(1), vit_width});
    branch = block.dense(self_attention(block.packed(branch), vit_heads));
  }
  tokens = {tokens.stream, branch.view_as(tokens.stream), block.scale1->tensor};
  branch = block.norm2.settle(tokens, type);
  const profile::Scope mlp("mlp");
  tokens = {tokens.stream, block.fc2(at::gelu(block.fc1(branch))), block.scale2->tensor};
}

at::Tensor Backbone::features(const at::Tensor& images) const {
  const profile::Scope scope("encoder.encoder");
  ops::Residual tokens{embed(images)};
  std::vector<at::Tensor> taken;
  for (int64_t index = 0; index < vit_blocks; ++index) {
    run_block(index, tokens);
    if (index % 3 != 2) continue;
    tokens = {tokens.sum()};
    taken.push_back(tokens.stream);
  }
  const at::Tensor joined =
      feature_norm_({at::stack(taken, 2)}, entry_.weight->tensor.scalar_type()).flatten(2);
  return reassembled(without_lead(joined)[1], images.size(2) / patch);
}

at::Tensor Backbone::operator()(const at::Tensor& images) const {
  const profile::Scope scope("backbone.0");
  const at::Tensor map = features(images);
  const profile::Scope projector("projector.stages.0");
  std::vector<at::Tensor> parts = entry_(map).chunk(2, 3);
  for (const auto& [first, second] : stages_) parts.push_back(second(first(parts.back())));
  return memory_norm_({exit_(at::cat(parts, 3))}, map.scalar_type());
}

}  // namespace reprise::models::rfdetr
