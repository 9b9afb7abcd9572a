#include "models/yolo9/blocks.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "ops/convolution.h"
#include "profile/scope.h"

namespace reprise::models::yolo9 {
namespace {

using at::Tensor;
using Maps = at::TensorList;

Tensor smoothed(Maps input) { return ops::smooth(input.front()); }

}  // namespace

Block sequence(const std::string& name, std::vector<Block> blocks) {
  return [name, blocks = std::move(blocks)](Maps input) {
    const profile::Scope scope(name);
    Tensor map;
    for (const Block& block : blocks) map = block(map.defined() ? map : input);
    return map;
  };
}

Tensor Unit::operator()(Maps maps, const Tensor& residual) const {
  const profile::Scope scope(name);
  std::vector<ops::Branch> tensors;
  tensors.reserve(branches.size());
  for (const auto& [weight, gain, shift, mean, variance] : branches)
    tensors.push_back({weight.tensor, gain.tensor, shift.tensor, mean.tensor, variance.tensor});
  return ops::unit(maps, tensors, residual,
                   {stride, groups, shared.training, /*momentum=*/0.03, /*epsilon=*/1e-3});
}

const Parameter& Blocks::convolution_weight(const std::string& name, const Shape& shape) const {
  const int64_t inputs = shape.inputs / shape.groups;
  const double bound = 1 / std::sqrt(static_cast<double>(inputs * shape.kernel * shape.kernel));
  shared_.area /= static_cast<double>(shape.stride * shape.stride);
  shared_.values += shared_.area * static_cast<double>(shape.outputs);
  return shared_.parameters.emplace_back(
      Parameter{.parts = {{path_ + name + ".weight",
                           {shape.outputs, inputs, shape.kernel, shape.kernel},
                           uniform(bound)}},
                .channels_last = true});
}

Unit::Branch Blocks::branch(const std::string& name, const Shape& shape) const {
  const auto of_norm = [&](const char* part, double value,
                           Parameter::Role role) -> const Parameter& {
    const std::vector<int64_t> size(role == Parameter::Role::counter ? 0 : 1, shape.outputs);
    return shared_.parameters.emplace_back(
        Parameter{.parts = {{path_ + name + ".bn." + part, size, constant(value)}},
                  .role = role,
                  .full_precision = true,
                  .decay_scale = 0});
  };
  const Parameter& weight = convolution_weight(name + ".conv", shape);
  const Parameter& gain = of_norm("weight", 1, Parameter::Role::trained);
  const Parameter& shift = of_norm("bias", 0, Parameter::Role::trained);
  const Parameter& mean = of_norm("running_mean", 0, Parameter::Role::buffer);
  const Parameter& variance = of_norm("running_var", 1, Parameter::Role::buffer);
  shared_.batch_counters.push_back(&of_norm("num_batches_tracked", 0, Parameter::Role::counter));
  return {weight, gain, shift, mean, variance};
}

Unit Blocks::unit(const std::string& name, Shape shape) const {
  return {name, {branch(name, shape)}, shape.stride, shape.groups, shared_};
}

Block Blocks::plain_convolution(const std::string& name, Shape shape, double bias) const {
  const Parameter& weight = convolution_weight(name, shape);
  const Parameter& shift = shared_.parameters.emplace_back(
      Parameter{.parts = {{path_ + name + ".bias", {shape.outputs}, constant(bias)}},
                .full_precision = true,
                .decay_scale = 0});
  // The bias is added in fp32: bf16 has steps of 0.06 at a logit of -10.
  return sequence(name, {[&, shape](Maps input) {
                    return ops::convolve(input.front(), weight.tensor, shape.stride, shape.groups) +
                           shift.tensor.view({-1, 1, 1});
                  }});
}

Block Blocks::bottleneck(const std::string& name, int64_t width) const {
  const Blocks pair = in(name + ".cv1");
  const Unit first{"cv1",
                   {pair.branch("conv1", {width, width, 3}), pair.branch("conv2", {width, width})},
                   1,
                   1,
                   shared_};
  const Unit second = in(name).unit("cv2", {width, width, 3});
  return sequence(name, {[=](Maps input) { return second(first(input), input.front()); }});
}

Block Blocks::csp(const std::string& name, int64_t width, int64_t repeats) const {
  const Blocks inside = in(name);
  const Block deep = inside.unit("cv1", {width, width / 2});
  const Block shallow = inside.unit("cv2", {width, width / 2});
  const Block joined = inside.unit("cv3", {width, width});
  std::vector<Block> bottlenecks(repeats);
  for (int64_t index = 0; index < repeats; ++index)
    bottlenecks[index] = inside.in("m").bottleneck(std::to_string(index), width / 2);
  const Block middle = sequence("m", bottlenecks);
  return sequence(name,
                  {[=](Maps input) { return joined({middle(deep(input)), shallow(input)}); }});
}

Block Blocks::elan(const std::string& name, int64_t inputs, int64_t part, int64_t outputs,
                   int64_t repeats) const {
  const Blocks inside = in(name);
  const int64_t half = part / 2;
  const auto stage = [&](const std::string& own) -> Block {
    if (repeats == 0) return inside.unit(own, {half, half, 3});
    return sequence(
        own, {inside.in(own).csp("0", half, repeats), inside.in(own).unit("1", {half, half, 3})});
  };
  const Block opening = inside.unit("cv1", {inputs, part});
  const Block first = stage("cv2");
  const Block second = stage("cv3");
  const Block closing = inside.unit("cv4", {2 * part, outputs});
  return sequence(name, {[=](Maps input) {
                    const std::vector<Tensor> halves = opening(input).chunk(2, 1);
                    const Tensor once = first(halves[1]);
                    return closing({halves[0], halves[1], once, second(once)});
                  }});
}

Block Blocks::aconv(const std::string& name, int64_t inputs, int64_t outputs) const {
  return sequence(name, {smoothed, in(name).unit("cv", {inputs, outputs, 3, 2})});
}

Block Blocks::adown(const std::string& name, int64_t inputs, int64_t outputs) const {
  const Block strided = in(name).unit("cv1", {inputs / 2, outputs / 2, 3, 2});
  const Block pooled = in(name).unit("cv2", {inputs / 2, outputs / 2});
  return sequence(name, {smoothed, [=](Maps input) {
                           const std::vector<Tensor> halves = input.front().chunk(2, 1);
                           return at::cat(
                               {strided(halves[0]), pooled(ops::max_pool(halves[1], 3, 2))}, 1);
                         }});
}

Block Blocks::spp(const std::string& name, int64_t width) const {
  const Block opening = in(name).unit("cv1", {width, width / 2});
  const Block closing = in(name).unit("cv5", {2 * width, width});
  return sequence(name, {[=](Maps input) {
                    std::vector<Tensor> maps = {opening(input)};
                    while (maps.size() < 4) maps.push_back(ops::max_pool(maps.back(), 5, 1));
                    return closing(maps);
                  }});
}

}  // namespace reprise::models::yolo9
