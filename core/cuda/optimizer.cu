#include "cuda/words.cuh"

namespace reprise::cuda {

/// As many as a multiprocessor holds. Kernels that wait for memory need them.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900
constexpr int full_blocks = 8;
#else
constexpr int full_blocks = 4;
#endif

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

__global__ void note_gradients(const __grid_constant__ GradientList list,
                               GradientList::Item* sources, ops::ParameterRow* rows) {
  await_earlier_kernels();
  const GradientList::Item item = list.items[threadIdx.x];
  sources[item.row] = item;
  rows[item.row].has_gradient = 1;
}

/// Zeros past its end.
template <typename Scalar, int Count, typename Use>
__device__ auto use_gradients_of(const GradientList::Item& item, int64_t at, Use use) {
  if (at + Count <= item.size && reinterpret_cast<uintptr_t>(item.values) % 16 == 0) {
    const Fetched<Pack<Scalar, Count>> gradients(item.values, at, true);
    return use([&](int i) { return gradients[i]; });
  }
  const Scalar* values = static_cast<const Scalar*>(item.values) + at;
  const int left = min(item.size - at, int64_t{Count});
  return use([&](int i) { return i < left ? static_cast<float>(values[i]) : 0; });
}

/// Gives `use` a reader of `Count` gradients, the same wherever they lie, so that the norm is
/// summed in one order. `is_present` is the field of a row that says whether its source is of this
/// step.
template <int Count, typename Use>
__device__ auto use_gradients_at(const UpdateArguments& update, int64_t start,
                                 float ops::ParameterRow::* is_present, Use use) {
  if (!update.sources) {
    const auto sums = Pack<float, Count>::load(update.flat.gradients, start);
    return use([&](int i) { return sums[i]; });
  }
  const int row = update.flat.owners[start / ops::block_size];
  const GradientList::Item item = update.sources[row];
  if (update.rows[row].*is_present == 0) return use([](int) { return 0.0F; });
  const int64_t at = start - item.offset;
  if (item.type == Type::fp32) return use_gradients_of<float, Count>(item, at, use);
  return item.type == Type::bf16 ? use_gradients_of<__nv_bfloat16, Count>(item, at, use)
                                 : use_gradients_of<__half, Count>(item, at, use);
}

/// One more block prepares the rows meanwhile, since their powers take long.
__global__ void __launch_bounds__(threads, full_blocks * 3 / 4)
    sum_squared_gradients(UpdateArguments update) {
  await_earlier_kernels();
  if (blockIdx.x == ops::partial_sums) {
    for (int64_t row = threadIdx.x; row < update.row_count; row += threads)
      ops::prepare_row(update.rows[row], *update.hyper);
    return;
  }
  float sum = 0;
  const int64_t size = update.flat.blocks * ops::block_size;
  constexpr int count = 32;
  for (int64_t at = thread_index() * count; at < size; at += ops::partial_sums * threads * count) {
    use_gradients_at<count>(update, at, &ops::ParameterRow::has_gradient, [&](auto gradient) {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const float value = gradient(i);
        sum = fmaf(value, value, sum);
      }
    });
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) update.partial_sums[blockIdx.x] = sum;
}

__global__ void decide_update(UpdateArguments update) {
  await_earlier_kernels();
  float sum = 0;
  for (int at = threadIdx.x; at < ops::partial_sums; at += threads) sum += update.partial_sums[at];
  sum = block_sum(sum);
  if (threadIdx.x == 0) ops::decide_step(*update.control, *update.hyper, sqrtf(sum));
  __syncthreads();
  for (int64_t row = threadIdx.x; row < update.row_count; row += threads) {
    ops::decide_row(update.rows[row], *update.control);
  }
}

__global__ void __launch_bounds__(threads, full_blocks / 2) apply_update(UpdateArguments update) {
  await_earlier_kernels();
  const int64_t start = thread_index() * 4;
  if (start >= update.flat.blocks * ops::block_size) return;
  const ops::Control control = *update.control;
  const ops::Hyper hyper = *update.hyper;
  const ops::ParameterRow row = update.rows[update.flat.owners[start / ops::block_size]];
  const auto values =
      ops::update_values<4>(update.rule, update.flat, start, row, control, hyper, [&] {
        return use_gradients_at<4>(
            update, start, &ops::ParameterRow::is_updated, [](auto gradient) {
              return Pack<float, 4>{{gradient(0), gradient(1), gradient(2), gradient(3)}};
            });
      });
  if (!update.sources) Pack<float, 4>{}.store(update.flat.gradients, start);
  if (update.working.values && row.is_updated != 0)
    store_as(update.working, start, Pack<float, 4>::load(values.at, 0));
}

void launch_add_gradients(const GradientList& list, float* flat, ops::ParameterRow* rows) {
  launch(add_gradients, {dim3(list.blocks)}, list, flat, rows);
}

void launch_note_gradients(const GradientList& list, GradientList::Item* sources,
                           ops::ParameterRow* rows) {
  launch(note_gradients, {1, dim3(list.count)}, list, sources, rows);
}

void launch_update(const UpdateArguments& arguments) {
  launch(sum_squared_gradients, {dim3(ops::partial_sums + 1)}, arguments);
  launch(decide_update, {1}, arguments);
  launch(apply_update, {blocks_for(arguments.flat.blocks * ops::block_size / 4)}, arguments);
}

}  // namespace reprise::cuda
