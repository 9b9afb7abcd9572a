#include "cuda/kernel_tools.cuh"

namespace reprise::cuda {

struct BlockTeam {
  __device__ static int member() { return threadIdx.x; }
  __device__ static int size() { return threads; }
  __device__ static void wait() { __syncthreads(); }
  template <typename Value>
  __device__ static Value least(Value value) {
    return across_block(value, [](Value a, Value b) { return b < a ? b : a; });
  }
};

/// One block for each problem.
__global__ void __launch_bounds__(threads) assign(ops::Assignments problems) {
  await_earlier_kernels();
  __shared__ ops::AssignmentState state;
  BlockTeam team;
  ops::solve_assignment(team, problems, blockIdx.x, state);
}

void launch_assign(const ops::Assignments& problems) {
  launch(assign, {dim3(problems.problems)}, problems);
}

}  // namespace reprise::cuda
