#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <torch/library.h>

#include "cuda/arrays.h"
#include "cuda/late_gradients.h"

namespace reprise::cuda {
namespace {

at::Tensor fused_linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  if (!has_kernels(input)) return at::linear(input, weight, bias);
  const at::Tensor rows = aligned(input).view({-1, weight.size(1)});
  at::Tensor output = [&] {
    const at::AutoDispatchBelowADInplaceOrView as_new_tensor;
    return at::linear(rows.view(input.sizes()), weight, bias);
  }();
  attach_backward(
      "LinearBackward", {input, weight, bias}, {output},
      [rows, weight, shape = input.sizes().vec(), may_wait = are_leaves({weight, bias})](
          const Tensors& gradients, const std::vector<bool>& wanted) -> Tensors {
        const at::Tensor outer = aligned(gradients[0]).view({-1, weight.size(0)});
        Tensors inner(3);
        if (wanted[0]) inner[0] = outer.mm(weight).view(shape);
        if (wanted[1]) {
          inner[1] = at::empty(weight.sizes(), outer.options());
          make_weight_gradient(outer, rows, inner[1], may_wait);
        }
        if (wanted[2]) {
          inner[2] = at::empty({weight.size(0)}, outer.options());
          make_weight_gradient(outer, {}, inner[2], may_wait);
        }
        return inner;
      });
  return output;
}

}  // namespace

TORCH_LIBRARY_IMPL(reprise, AutogradCUDA, library) { library.impl("linear", fused_linear); }

}  // namespace reprise::cuda
