#pragma once

#include <ATen/core/Tensor.h>

#include "ops/assignment_layout.h"

namespace reprise::ops {

/// Pairs as many targets and queries as can be, one to one, at the least total cost. `costs` are
/// fp32 [..., targets, queries], and `counts`, [...], says how many targets are not padding. A cost
/// that is not finite counts as higher than all others. Returns each query's target, or -1.
at::Tensor assign(const at::Tensor& costs, const at::Tensor& counts);

Assignments assignments_in(const at::Tensor& costs, const at::Tensor& counts,
                           const at::Tensor& chosen);

}  // namespace reprise::ops
