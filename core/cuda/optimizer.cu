#include "cuda/kernel_tools.cuh"

namespace reprise::cuda {

template <typename Scalar>
__device__ void add_stretch(const GradientList::Item& item, int64_t begin, float* flat) {
  const int64_t end = min(begin + GradientList::values_per_block, item.size);
  const auto* values = static_cast<const Scalar*>(item.values);
  float* sums = flat + item.offset;
  if (item.size % 4 != 0 || reinterpret_cast<uintptr_t>(values) % 16 != 0) {
    for (int64_t at = begin + threadIdx.x; at < end; at += threads)
      sums[at] += static_cast<float>(values[at]);
    return;
  }
  for (int64_t at = begin + threadIdx.x * 4; at < end; at += threads * 4) {
    const auto gradient = Pack<Scalar, 4>::load(values, at);
    auto sum = Pack<float, 4>::load(sums, at);
    for (int i = 0; i < 4; ++i) sum.at[i] += gradient[i];
    sum.store(sums, at);
  }
}

__global__ void add_gradients(const __grid_constant__ GradientList list, float* flat,
                              ops::ParameterRow* rows) {
  await_earlier_kernels();
  int low = 0;
  for (int high = list.count; high - low > 1;) {
    const int middle = (low + high) / 2;
    (list.items[middle].first_block <= blockIdx.x ? low : high) = middle;
  }
  const GradientList::Item& item = list.items[low];
  const int64_t begin = (blockIdx.x - item.first_block) * GradientList::values_per_block;
  if (begin == 0 && threadIdx.x == 0) rows[item.row].has_gradient = 1;
  if (item.type == Type::fp32) add_stretch<float>(item, begin, flat);
  if (item.type == Type::bf16) add_stretch<__nv_bfloat16>(item, begin, flat);
  if (item.type == Type::fp16) add_stretch<__half>(item, begin, flat);
}

__global__ void sum_squared_gradients(UpdateArguments update) {
  await_earlier_kernels();
  float sum = 0;
  const int64_t size = update.flat.blocks * ops::block_size;
  for (int64_t at = thread_index() * 4; at < size; at += int64_t{gridDim.x} * threads * 4) {
    const auto gradient = Pack<float, 4>::load(update.flat.gradients, at);
    for (int i = 0; i < 4; ++i) sum += gradient[i] * gradient[i];
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) update.partial_sums[blockIdx.x] = sum;
}

__global__ void decide_update(UpdateArguments update) {
  await_earlier_kernels();
  float sum = 0;
  for (int at = threadIdx.x; at < update.partial_count; at += threads)
    sum += update.partial_sums[at];
  sum = block_sum(sum);
  if (threadIdx.x == 0) ops::decide_step(*update.control, *update.hyper, sqrtf(sum));
  __syncthreads();
  for (int64_t row = threadIdx.x; row < update.row_count; row += threads) {
    ops::decide_row(update.rows[row], *update.control, *update.hyper);
  }
}

__global__ void apply_update(UpdateArguments update) {
  await_earlier_kernels();
  const int64_t start = thread_index() * 4;
  if (start >= update.flat.blocks * ops::block_size) return;
  const ops::Control control = *update.control;
  const ops::Hyper hyper = *update.hyper;
  ops::update_values<4>(update.rule, update.flat, start, update.rows, control, hyper);
}

void launch_add_gradients(const GradientList& list, float* flat, ops::ParameterRow* rows) {
  launch(add_gradients, {dim3(list.blocks)}, list, flat, rows);
}

void launch_update(const UpdateArguments& arguments) {
  launch(sum_squared_gradients, {dim3(arguments.partial_count)}, arguments);
  launch(decide_update, {1}, arguments);
  launch(apply_update, {blocks_for(arguments.flat.blocks * ops::block_size / 4)}, arguments);
}

}  // namespace reprise::cuda
