#include "ops/assignment.h"

#include <ATen/Parallel.h>
#include <torch/library.h>

#include "ops/dispatch.h"

namespace reprise::ops {
namespace {

void assign_on_cpu(const at::Tensor& costs, const at::Tensor& counts, const at::Tensor& chosen) {
  const Assignments all = assignments_in(costs, counts, chosen);
  at::parallel_for(0, all.problems, 1, [&](int64_t begin, int64_t end) {
    Alone team;
    AssignmentState state;
    for (int64_t problem = begin; problem < end; ++problem)
      solve_assignment(team, all, problem, state);
  });
}

}  // namespace

Assignments assignments_in(const at::Tensor& costs, const at::Tensor& counts,
                           const at::Tensor& chosen) {
  return {costs.const_data_ptr<float>(),    counts.const_data_ptr<int32_t>(),
          chosen.data_ptr<int64_t>(),       static_cast<int>(counts.numel()),
          static_cast<int>(costs.size(-2)), static_cast<int>(costs.size(-1))};
}

at::Tensor assign(const at::Tensor& costs, const at::Tensor& counts) {
  TORCH_CHECK(std::max(costs.size(-2), costs.size(-1)) <= largest_assignment,
              "an assignment has at most ", largest_assignment, " targets and as many queries");
  std::vector<int64_t> shape = costs.sizes().slice(0, costs.dim() - 2).vec();
  const at::Tensor all_counts = counts.to(at::kInt).expand(shape).contiguous();
  shape.push_back(costs.size(-1));
  at::Tensor chosen = costs.new_empty(shape, at::kLong);
  dispatched<assign_on_cpu>("reprise::assign", costs.contiguous(), all_counts, chosen);
  return chosen;
}

TORCH_LIBRARY_FRAGMENT(reprise, library) {
  library.def("assign(Tensor costs, Tensor counts, Tensor(a!) chosen) -> ()",
              torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(assign_on_cpu)));
}

}  // namespace reprise::ops
