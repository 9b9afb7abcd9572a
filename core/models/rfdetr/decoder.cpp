#include "models/rfdetr/decoder.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <numbers>

#include "data/shuffle.h"
#include "ops/deformable.h"
#include "profile/scope.h"

namespace reprise::models::rfdetr {
namespace {

constexpr int64_t self_heads = 8;
constexpr int64_t cross_heads = memory_width / ops::deformable_channels;
constexpr int64_t hidden_width = 2048;
constexpr int64_t waves = 128;  ///< For each coordinate of a box.
constexpr double decoder_epsilon = 1e-5;

/// All that are drawn with one `number` are equal.
Initializer head_start(uint64_t number) {
  return [number](at::Tensor& tensor, at::Generator& random) {
    at::Generator own = at::detail::createCPUGenerator(data::mix(random.current_seed(), number));
    by_fan_in(memory_width)(tensor, own);
  };
}

/// Each head looks its own way, and its second point twice as far as its first.
void fan_out(at::Tensor& offsets, at::Generator& /*random*/) {
  auto* offset = offsets.data_ptr<float>();
  for (int64_t head = 0; head < cross_heads; ++head) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(head) / cross_heads;
    const double longer = std::max(std::abs(std::cos(angle)), std::abs(std::sin(angle)));
    for (int point = 1; point <= ops::deformable_points; ++point) {
      *offset++ = static_cast<float>(point * std::cos(angle) / longer);
      *offset++ = static_cast<float>(point * std::sin(angle) / longer);
    }
  }
}

/// Offsets move a box's centre in units of its size, and scale its size by their exponentials.
at::Tensor moved(const at::Tensor& boxes, const at::Tensor& offsets) {
  const std::vector<at::Tensor> box = boxes.chunk(2, -1);
  const std::vector<at::Tensor> by = offsets.chunk(2, -1);
  return at::cat({at::addcmul(box[0], by[0], box[1]), by[1].exp() * box[1]}, -1);
}

}  // namespace

Decoder::Decoder(const Layers& root, int64_t layers, int64_t classes,
                 const std::vector<int64_t>& sides, at::Device device)
    : heads_(declare_heads(root.in("class_embed"), root.in("bbox_embed"), classes)),
      content_(&root.tensor("query_feat.weight", {all_groups * group_queries, memory_width},
                            normal(1), true)),
      box_offsets_(&root.tensor("refpoint_embed.weight", {all_groups * group_queries, 4},
                                constant(0), true)),
      frequencies_(at::zeros({4 * waves, 4})),
      phases_(at::empty({4 * waves})) {
  const auto grouped = [&](const char* name) {
    return root.in("transformer").in_groups(name, all_groups);
  };
  const LinearStart square{xavier(memory_width, memory_width), by_fan_in(memory_width)};
  proposal_input_ = grouped("enc_output").linear(memory_width, memory_width, square);
  proposal_norm_ = grouped("enc_output_norm").norm(memory_width, decoder_epsilon);
  proposal_heads_ =
      declare_heads(grouped("enc_out_class_embed"), grouped("enc_out_bbox_embed"), classes);

  const Layers decoder = root.in("transformer.decoder");
  position_head_.layers = {
      decoder.in("ref_point_head.layers.0")
          .linear(4 * waves, memory_width, {xavier(4 * waves, memory_width), by_fan_in(4 * waves)}),
      decoder.in("ref_point_head.layers.1").linear(memory_width, memory_width, square)};
  for (int64_t index = 0; index < layers; ++index)
    layers_.push_back(declare_layer(decoder.in(fmt::format("layers.{}", index))));
  norm_ = decoder.in("norm").norm(memory_width, decoder_epsilon);

  // Sines and cosines in turn, of y, x, width and height.
  for (int64_t row = 0; row < 4 * waves; ++row) {
    const int64_t coordinate = std::array{1, 0, 2, 3}[row / waves];
    const auto exponent = static_cast<double>(row % waves - row % 2) / waves;
    frequencies_.accessor<float, 2>()[row][coordinate] =
        static_cast<float>(2 * std::numbers::pi / std::pow(10000, exponent));
    phases_.accessor<float, 1>()[row] = row % 2 == 0 ? 0 : std::numbers::pi_v<float> / 2;
  }
  frequencies_ = frequencies_.to(device);
  phases_ = phases_.to(device);
  for (const int64_t side : sides) cells_[side / patch] = cells_of(side / patch, device);
}

/// The last layers stay in fp32: bf16 would round many scores to the same value.
Decoder::Heads Decoder::declare_heads(const Layers& of_classes, const Layers& of_boxes,
                                      int64_t classes) {
  const auto hidden = [&](uint64_t index) {
    return of_boxes.below(fmt::format("layers.{}", index))
        .linear(memory_width, memory_width, {head_start(2 * index + 1), head_start(2 * index + 2)});
  };
  return {
      of_classes.linear(memory_width, classes + 1, {head_start(0), constant(-std::log(99)), true}),
      {{hidden(0), hidden(1),
        of_boxes.below("layers.2").linear(memory_width, 4, {constant(0), constant(0), true})}}};
}

Decoder::Layer Decoder::declare_layer(const Layers& layer) {
  const Layers self = layer.in("self_attn");
  const Layers cross = layer.in("cross_attn");
  const auto square = [](const Layers& place) {
    return place.linear(memory_width, memory_width, {xavier(memory_width, memory_width)});
  };
  const auto norm = [&](const char* name) {
    return layer.in(name).norm(memory_width, decoder_epsilon);
  };
  const auto feed = [&](const char* name, int64_t inputs, int64_t outputs) {
    return layer.in(name).linear(inputs, outputs, {xavier(inputs, outputs), by_fan_in(inputs)});
  };
  // One product gives the points' offsets and their weights.
  constexpr int64_t points = cross_heads * ops::deformable_points;
  Parameter& weight =
      cross.tensor("sampling_offsets.weight", {2 * points, memory_width}, constant(0));
  Parameter& bias = cross.tensor("sampling_offsets.bias", {2 * points}, fan_out);
  cross.stack_on(weight, "attention_weights.weight", {points, memory_width}, constant(0));
  cross.stack_on(bias, "attention_weights.bias", {points}, constant(0));
  return {
      &self.tensor("in_proj_weight", {3 * memory_width, memory_width},
                   xavier(memory_width, 3 * memory_width)),
      &self.tensor("in_proj_bias", {3 * memory_width}, constant(0)),
      square(self.in("out_proj")),
      norm("norm1"),
      square(cross.in("value_proj")),
      {"sampling_offsets", &weight, &bias},
      square(cross.in("output_proj")),
      norm("norm2"),
      {{feed("linear1", memory_width, hidden_width), feed("linear2", hidden_width, memory_width)}},
      norm("norm3")};
}

Decoder::Cells Decoder::cells_of(int64_t side, at::Device device) {
  const at::Tensor centres = (at::arange(side) + 0.5) / side;
  const at::Tensor x = centres.repeat(side);
  const at::Tensor size = x.new_full(x.sizes(), 0.05);
  const at::Tensor priors = at::stack({x, centres.repeat_interleave(side), size, size}, 1);
  const at::Tensor is_inner = ((priors > 0.01) & (priors < 0.99)).all(1, /*keepdim=*/true);
  return {(priors * is_inner).to(device), is_inner.to(device), at::arange(side * side, device)};
}

Guesses Decoder::propose(const at::Tensor& memory, int64_t groups) const {
  const Cells& cells = cells_.at(memory.size(1));
  const int64_t batch = memory.size(0);
  const at::Tensor tokens = memory.flatten(1, 2) * cells.is_inner;
  const int64_t count = std::min(group_queries, tokens.size(1));
  const at::Tensor best = [&] {
    const at::NoGradGuard only_ranks;
    const at::Tensor logits = proposal_heads_.classes(
        proposal_norm_({proposal_input_(tokens.flatten(0, 1).expand({groups, -1, -1}))}));
    const at::Tensor scores = logits.amax(2).view({groups, batch, -1}).transpose(0, 1);
    return std::get<1>(scores.topk(count)).reshape({batch, -1});
  }();
  // A product selects as exactly as a gather, and its backward is deterministic.
  const at::Tensor chosen = (best.unsqueeze(2) == cells.numbers).to(tokens.dtype()).bmm(tokens);
  const at::Tensor encoded = proposal_norm_(
      {proposal_input_(chosen.unflatten(1, {groups, count}).transpose(0, 1).flatten(1, 2))});
  const auto by_image = [&](const at::Tensor& by_group) {
    return by_group.unflatten(1, {batch, count}).transpose(0, 1).unsqueeze(0);
  };
  const at::Tensor priors =
      cells.priors.index_select(0, best.flatten()).view({1, batch, groups, count, 4});
  return {by_image(proposal_heads_.classes(encoded)).contiguous(),
          moved(priors, by_image(proposal_heads_.offsets(encoded)))};
}

Decoder::Queries Decoder::start_queries(const at::Tensor& proposed_boxes) const {
  const int64_t batch = proposed_boxes.size(1);
  const int64_t count = proposed_boxes.size(2) * group_queries;
  const at::Tensor proposed = proposed_boxes.detach().reshape({batch, -1, 4});
  // As in the reference, too few proposals go to the first queries, whatever their groups, and the
  // other queries take their offsets for boxes.
  const std::vector<at::Tensor> offsets =
      first_rows(box_offsets_->tensor, count)
          .expand({batch, -1, -1})
          .split_with_sizes({proposed.size(1), count - proposed.size(1)}, 1);
  const at::Tensor boxes = at::cat({moved(proposed, offsets[0]), offsets[1]}, 1);
  return {first_rows(content_->tensor, count).expand({batch, -1, -1}),
          position_head_(at::linear(boxes, frequencies_, phases_).sin()), boxes};
}

at::Tensor Decoder::run_layer(size_t index, const Queries& queries,
                              const at::Tensor& memory) const {
  const profile::Scope scope(fmt::format("layers.{}", index));
  const Layer& layer = layers_[index];
  at::Tensor content = queries.content;
  at::Tensor branch;
  {
    const profile::Scope attention("self_attn");
    const std::array rows = {2 * memory_width, memory_width};
    const std::vector<at::Tensor> weights = layer.packed_weight->tensor.split_with_sizes(rows);
    const std::vector<at::Tensor> biases = layer.packed_bias->tensor.split_with_sizes(rows);
    const auto project = [&](const at::Tensor& input, size_t part) {
      const at::Tensor by_group =
          input.to(memory.dtype()).reshape({-1, group_queries, memory_width});
      return ops::linear(by_group, weights[part], biases[part]);
    };
    const at::Tensor placed = project(content + queries.positions, 0);
    branch =
        layer.self_output(self_attention(at::cat({placed, project(content, 1)}, 2), self_heads));
  }
  content = layer.norm1({content, branch.view(content.sizes())});
  {
    const profile::Scope attention("cross_attn");
    const at::Tensor values = layer.values(memory);
    branch = layer.cross_output(
        ops::deformable_attention(values, layer.reads(content + queries.positions), queries.boxes));
  }
  content = layer.norm2({content, branch});
  return layer.norm3({content, layer.feed_forward(content)});
}

Decoder::Result Decoder::operator()(const at::Tensor& memory, int64_t groups) const {
  Result result;
  Queries queries;
  at::Tensor decoded;
  {
    const profile::Scope transformer("transformer");
    result.proposals = propose(memory, groups);
    const profile::Scope decoder("decoder");
    queries = start_queries(result.proposals.boxes);
    std::vector<at::Tensor> contents(layers_.size());
    for (size_t index = 0; index < layers_.size(); ++index)
      contents[index] = queries.content = run_layer(index, queries, memory);
    decoded = norm_({at::stack(contents)});
  }
  result.layers.logits = heads_.classes(decoded).unflatten(2, {groups, group_queries});
  const at::Tensor offsets = heads_.offsets(decoded);
  const profile::Scope scope("bbox_embed");
  result.layers.boxes = moved(queries.boxes, offsets).unflatten(2, {groups, group_queries});
  return result;
}

}  // namespace reprise::models::rfdetr
