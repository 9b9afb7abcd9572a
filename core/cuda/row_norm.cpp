#include "cuda/row_norm.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include <ranges>

#include "cuda/arrays.h"
#include "cuda/late_gradients.h"
#include "ops/transformer.h"

namespace reprise::cuda {
namespace {

/// Its inputs are the stream, the branch, and then the weights: gain, bias and scale.
struct RowNormBackward {
  RowNorm norm;
  at::Tensor sum;
  at::ScalarType branch_type, weight_type;
  bool may_wait;
  Tensors kept;

  Tensors operator()(const Tensors& outer, const std::vector<bool>& wanted) const {
    Tensors inner(wanted.size());
    if (wanted[0]) inner[0] = at::empty_like(sum);
    const bool is_same = wanted[0] && !norm.scale && branch_type == sum.scalar_type();
    if (wanted[1] && !is_same) inner[1] = at::empty_like(sum, branch_type);
    const int32_t weights = wanted[4] ? 3 : wanted[3] ? 2 : wanted[2] ? 1 : 0;
    const at::Tensor partial_sums = at::empty(
        {row_norm_backward_blocks(norm), int64_t{weights} * norm.width}, floats_like(sum));
    launch_row_norm_backward(
        norm, {address_of(aligned(outer[0])), address_of(aligned(outer[1])), address_of(inner[0]),
               address_of(inner[1]), partial_sums.data_ptr<float>(), weights});
    if (wanted[1] && is_same) inner[1] = inner[0];
    if (weights == 0) return inner;

    const at::Tensor of_weights =
        at::empty({weights, norm.width}, sum.options().dtype(weight_type));
    make_weight_gradient(partial_sums, {}, of_weights, may_wait);
    for (int32_t weight = 0; weight < weights; ++weight) {
      if (wanted[2 + weight]) inner[2 + weight] = of_weights[weight];
    }
    return inner;
  }
};

std::tuple<at::Tensor, at::Tensor> fused_norm(const at::Tensor& stream, const at::Tensor& branch,
                                              const at::Tensor& scale, const at::Tensor& gain,
                                              const at::Tensor& bias, double epsilon,
                                              bool is_centered, at::ScalarType type) {
  const int64_t width = stream.size(-1);
  const auto type_or = [](const at::Tensor& tensor, at::ScalarType other) {
    return tensor.defined() ? tensor.scalar_type() : other;
  };
  const at::ScalarType own = stream.scalar_type();
  const at::ScalarType branch_type = type_or(branch, own == at::kFloat ? type : own);
  const at::ScalarType weight_type = is_centered ? at::kFloat : own;
  const auto suits = [&](at::ScalarType other) {
    return other == branch_type || (is_centered && other == at::kFloat);
  };
  if (!has_kernels(stream) || width % 8 != 0 || width > widest_norm || !suits(own) ||
      !suits(type) || type_or(gain, type_or(scale, weight_type)) != weight_type ||
      (scale.defined() && !is_centered))
    return ops::plain::norm(stream, branch, scale, gain, bias, epsilon, is_centered, type);
  const Tensors inputs = {stream, branch, gain, bias, scale};
  const Tensors read(std::from_range, inputs | std::views::transform(aligned));
  const at::Tensor sum = branch.defined() ? at::empty_like(read[0]) : read[0];
  const at::Tensor output = at::empty_like(sum, type);
  const at::Tensor statistics = at::empty({sum.numel() / width, 2}, floats_like(sum));
  const at::Tensor& like_branch = branch.defined() ? branch : type == branch_type ? output : sum;
  const RowNorm norm{.stream = array_of(read[0]),
                     .branch = {address_of(read[1]), type_of(like_branch)},
                     .gain = address_of(read[2]),
                     .bias = address_of(read[3]),
                     .scale = address_of(read[4]),
                     .output_type = type_of(output),
                     .sum = sum.data_ptr(),
                     .statistics = statistics.data_ptr<float>(),
                     .rows = statistics.size(0),
                     .width = static_cast<int32_t>(width),
                     .epsilon = static_cast<float>(epsilon),
                     .is_centered = is_centered};
  launch_row_norm(norm, output.data_ptr());
  attach_backward(
      "NormBackward", inputs, {sum, output},
      RowNormBackward{norm,
                      sum.detach(),
                      branch_type,
                      weight_type,
                      are_leaves({gain, bias, scale}),
                      {statistics, read[2], read[4], scale.defined() ? read[1] : at::Tensor()}});
  return {sum, output};
}

}  // namespace

TORCH_LIBRARY_IMPL(reprise, AutogradCUDA, library) { library.impl("norm", fused_norm); }

}  // namespace reprise::cuda
