#pragma once

#include "cuda/binding.h"

namespace reprise::cuda {

/// In a backward, makes `result` the product of `outer`, transposed, with `input`, or the sum of
/// `outer`'s rows if `input` is undefined. All are aligned, and the first two are matrices.
///
/// If nothing reads the result before the backward ends, it `may_wait`. A large one is then made
/// aside. Small ones cannot fill the GPU, so those of one shape are made together at the end.
void make_weight_gradient(const at::Tensor& outer, const at::Tensor& input,
                          const at::Tensor& result, bool may_wait);

}  // namespace reprise::cuda
