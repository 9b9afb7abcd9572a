#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "cuda/kernels.h"

/// Helps to bind kernels to operations. A fused operation has stock operators as its plain form,
/// which autograd differentiates, and registers its kernels for the key AutogradCUDA.
namespace reprise::cuda {

using Tensors = std::vector<at::Tensor>;

/// Nothing fused serves other types.
inline bool has_kernels(const at::Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  return type == at::kFloat || type == at::kBFloat16 || type == at::kHalf;
}
Type type_of(const at::Tensor& tensor);

/// Takes the outputs' gradients, undefined where unused, and which of the inputs' are wanted.
/// Returns one for each input.
using Backward = std::function<Tensors(const Tensors& gradients, const std::vector<bool>& wanted)>;

/// Makes new `outputs` differentiable by `inputs`, some of which may be undefined. `backward` runs
/// at most once. It must not hold an output, which would then never be freed; a `detach()` will do.
void attach_backward(const char* name, const Tensors& inputs, const Tensors& outputs,
                     Backward backward);

}  // namespace reprise::cuda
