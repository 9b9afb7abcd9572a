#include "cuda/linear.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/mm.h>
#include <torch/library.h>

#include "cuda/arrays.h"
#include "cuda/aside.h"

namespace reprise::cuda {
namespace {

/// Of the weight and the bias, from the rows of the input and of the output's gradient.
std::array<at::Tensor, 2> weight_gradients(const at::Tensor& input, const at::Tensor& outer,
                                           bool wants_weight, bool wants_bias, bool may_go_aside) {
  const int64_t rows = outer.size(0);
  const int64_t width = outer.size(1);
  const int64_t parts = std::clamp<int64_t>(rows / 256, 1, 128);
  at::Tensor of_weight;
  at::Tensor of_bias;
  at::Tensor partial_sums;
  if (wants_weight) of_weight = at::empty({width, input.size(1)}, outer.options());
  if (wants_bias) {
    of_bias = at::empty({width}, outer.options());
    partial_sums = at::empty({parts, width}, floats_like(outer));
  }
  const auto work = [&] {
    if (wants_weight) at::mm_out(of_weight, outer.t(), input);
    if (!wants_bias) return;
    launch_sum_rows(array_of(outer), rows, width, array_of(partial_sums), parts);
    launch_sum_rows(array_of(partial_sums), parts, width, array_of(of_bias), 1);
  };
  may_go_aside ? run_aside({input, outer, of_weight, of_bias, partial_sums}, work) : work();
  return {of_weight, of_bias};
}

at::Tensor fused_linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  if (!has_kernels(input)) return at::linear(input, weight, bias);
  const at::Tensor rows = aligned(input).view({-1, weight.size(1)});
  at::Tensor output = [&] {
    const at::AutoDispatchBelowADInplaceOrView as_new_tensor;
    return at::linear(rows.view(input.sizes()), weight, bias);
  }();
  attach_backward(
      "LinearBackward", {input, weight, bias}, {output},
      [rows, weight, shape = input.sizes().vec(), may_go_aside = are_leaves({weight, bias})](
          const Tensors& gradients, const std::vector<bool>& wanted) -> Tensors {
        const at::Tensor outer = aligned(gradients[0]).view({-1, weight.size(0)});
        static const bool TEMP_first = std::getenv("WEIGHT_FIRST");
        at::Tensor of_input;
        if (wanted[0] && !TEMP_first) of_input = outer.mm(weight).view(shape);
        const auto [of_weight, of_bias] =
            weight_gradients(rows, outer, wanted[1], wanted[2], may_go_aside);
        if (wanted[0] && TEMP_first) of_input = outer.mm(weight).view(shape);
        return {of_input, of_weight, of_bias};
      });
  return output;
}

}  // namespace

TORCH_LIBRARY_IMPL(reprise, AutogradCUDA, library) { library.impl("linear", fused_linear); }

}  // namespace reprise::cuda
