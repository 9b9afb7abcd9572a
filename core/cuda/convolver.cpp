#include "cuda/convolver.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/empty_like.h>

#include <numeric>

#include "cuda/aside.h"

namespace reprise::cuda {
namespace {

int64_t in_packs(int64_t channels) { return (channels + 7) / 8 * 8; }

int64_t sum_of(const std::vector<int64_t>& widths) {
  return std::reduce(widths.begin(), widths.end());
}

/// The map, or a copy with zeros after its channels, as a Convolution needs it.
at::Tensor in_whole_packs(const at::Tensor& any) {
  at::Tensor map = by_pixel(any);
  if (map.size(1) % 8 == 0 && pixel_stride(map) % 8 == 0 &&
      reinterpret_cast<uintptr_t>(map.data_ptr()) % 16 == 0) {
    return map;
  }
  at::Tensor wide = new_map(map, in_packs(map.size(1)), extent_of(map));
  launch_widen(map_of(map), map_of(wide), pixels_in(map));
  return wide;
}

/// tests/bench/convolution_bench.cpp shows where cuDNN catches up.
bool is_narrow(const at::Tensor& weight, int64_t stride, int64_t groups) {
  const int64_t outputs = weight.size(0) / groups;
  const bool has_kernel = weight.element_size() == 2 && compiled_capability() >= 80 &&
                          (weight.size(2) == 1 || weight.size(2) == 3) && stride <= 2 &&
                          (groups == 1 || (outputs % 8 == 0 && weight.size(1) % 8 == 0));
  return has_kernel && outputs * weight.size(1) * weight.size(2) <= TEMP("NARROW", 128 * 128 * 3);
}

}  // namespace

Convolver::Convolver(at::TensorList inputs, at::TensorList weights, int64_t stride, int64_t groups)
    : inputs_(inputs.vec()),
      group_width_(weights[0].size(1)),
      is_narrow_(is_narrow(weights[0], stride, groups)) {
  for (const at::Tensor& input : inputs) input_widths_.push_back(input.size(1));
  const bool reads_each =
      is_narrow_ && inputs.size() <= Convolution::most_inputs &&
      std::ranges::all_of(input_widths_, [](int64_t width) { return width % 8 == 0; });
  if (inputs.size() > 1 && !reads_each) inputs_ = {at::cat(inputs, 1)};
  const auto prepared = [&](const at::Tensor& map) {
    return is_narrow_ ? in_whole_packs(map) : map.contiguous(at::MemoryFormat::ChannelsLast);
  };
  const Extent from = extent_of(inputs[0]);
  const auto strided = [&](int64_t size) { return static_cast<int32_t>((size - 1) / stride + 1); };
  call_ = {.type = type_of(inputs[0]),
           .batch = static_cast<int32_t>(inputs[0].size(0)),
           .side = static_cast<int32_t>(weights[0].size(2)),
           .stride = static_cast<int32_t>(stride),
           .groups = static_cast<int32_t>(groups),
           .from = from,
           .to = {strided(from.height), strided(from.width)}};
  for (size_t index = 0; index < inputs_.size(); ++index) {
    inputs_[index] = prepared(inputs_[index]);
    call_.inputs[index] = map_of(inputs_[index]);
    call_.input_channels += call_.inputs[index].channels;
  }
  for (size_t index = 0; index < weights.size(); ++index) {
    weights_.push_back(prepared(weights[index].contiguous(at::MemoryFormat::ChannelsLast)));
    output_widths_.push_back(weights[index].size(0));
    call_.weights[index] = weights_[index].const_data_ptr();
    call_.weight_outputs[index] = static_cast<int32_t>(output_widths_[index]);
  }
}

Tensors Convolver::forward(ChannelSums* sums) const {
  if (!is_narrow_) {
    Tensors outputs;
    for (const at::Tensor& weight : weights_) {
      outputs.push_back(by_pixel(
          at::conv2d(inputs_[0], weight, {}, call_.stride, weight.size(2) / 2, 1, call_.groups)));
    }
    return outputs;
  }
  const at::Tensor output = new_map(inputs_[0], in_packs(sum_of(output_widths_)), call_.to);
  Convolution call = call_;
  call.output = map_of(output);
  launch_convolve(call, sums);
  return output.narrow(1, 0, sum_of(output_widths_)).split_with_sizes(output_widths_, 1);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> Convolver::stock_backward(const at::Tensor& gradient,
                                                                         size_t index,
                                                                         bool of_input) const {
  return at::convolution_backward(gradient, inputs_[0], weights_[index], {}, call_.stride,
                                  weights_[index].size(2) / 2, 1, false, 0, call_.groups,
                                  {of_input, !of_input, false});
}

at::Tensor Convolver::input_gradient(const at::Tensor& gradient) const {
  if (!is_narrow_) {
    const Tensors parts = gradient.split_with_sizes(output_widths_, 1);
    const at::Tensor sum = std::get<0>(stock_backward(parts[0], 0, true));
    return parts.size() == 1 ? sum : sum.add_(std::get<0>(stock_backward(parts[1], 1, true)));
  }
  const at::Tensor outer = in_whole_packs(gradient);
  const at::Tensor inner = new_map(gradient, call_.input_channels, call_.from);
  Convolution call = call_;
  call.output = map_of(outer);
  launch_input_gradient(call, map_of(inner));
  return inner.narrow(1, 0, sum_of(input_widths_));
}

at::Tensor Convolver::weight_gradient(const at::Tensor& gradient, size_t index) const {
  Tensors used = inputs_;
  if (!is_narrow_) {
    at::Tensor result;
    used.push_back(gradient);
    run_aside(used, [&] { result = std::get<1>(stock_backward(gradient, index, false)); });
    return result;
  }
  const at::Tensor outer = in_whole_packs(gradient);
  const at::Tensor result = at::empty_like(weights_[index], at::MemoryFormat::ChannelsLast);
  Convolution call = call_;
  call.side = static_cast<int32_t>(result.size(2));
  call.weight_outputs[0] = call_.weight_outputs[index];
  call.output = map_of(outer);
  const at::Tensor scratch =
      at::empty({weight_gradient_shares(call), result.numel()}, result.options().dtype(at::kFloat));
  used.insert(used.end(), {outer, scratch, result});
  run_aside(used,
            [&] { launch_weight_gradient(call, scratch.data_ptr<float>(), result.data_ptr()); });
  return result.narrow(1, 0, group_width_);
}

Tensors Convolver::backward(const at::Tensor& gradient, const std::vector<bool>& wanted) const {
  const size_t inputs = input_widths_.size();
  Tensors results(inputs + weights_.size());
  const Tensors parts = gradient.split_with_sizes(output_widths_, 1);
  for (size_t index = 0; index < weights_.size(); ++index) {
    if (wanted[inputs + index]) results[inputs + index] = weight_gradient(parts[index], index);
  }
  if (std::count(wanted.begin(), wanted.begin() + std::ssize(input_widths_), true) > 0)
    std::ranges::move(input_gradient(gradient).split_with_sizes(input_widths_, 1), results.begin());
  return results;
}

}  // namespace reprise::cuda
