#include "cuda/kernel_tools.cuh"

namespace reprise::cuda {

/// A thread takes one pack from each half of a head.
template <typename P>
__global__ void rotate_heads(RotateArguments call) {
  await_earlier_kernels();
  const int half = call.head_size / 2;
  const int heads = call.queries.count + call.keys.count + call.values.count;
  const int64_t head_index = thread_index() * P::size / half;
  const int channel = thread_index() * P::size % half;
  const int64_t row = head_index / heads;
  if (row >= call.batch * call.tokens) return;
  const int64_t token = row % call.tokens;

  int head = head_index % heads;
  const bool is_value = head >= call.queries.count + call.keys.count;
  const bool is_query = head < call.queries.count;
  const RotateArguments::Heads source = is_query   ? call.queries
                                        : is_value ? call.values
                                                   : call.keys;
  head -= is_query ? 0 : call.queries.count + (is_value ? call.keys.count : 0);
  const int64_t from = row / call.tokens * source.batch_stride + token * source.token_stride +
                       head * source.head_stride + channel;
  P low = P::load(source.values, from);
  P high = P::load(source.values, from + half);
  if (!is_value) {
    for (int i = 0; i < P::size; ++i) {
      const float cos = call.turns[token * half + channel + i];
      const float sin = call.turns[(call.tokens + token) * half + channel + i] * call.direction;
      const float a = low[i];
      const float b = high[i];
      low.set(i, a * cos - b * sin);
      high.set(i, a * sin + b * cos);
    }
  }
  low.store(call.output, head_index * call.head_size + channel);
  high.store(call.output, head_index * call.head_size + channel + half);
}

__device__ inline float sigmoid(float value) { return 1 / (1 + __expf(-value)); }

template <typename P>
__global__ void swiglu(const void* input, void* output, int64_t size, int64_t width) {
  await_earlier_kernels();
  const int64_t at = thread_index() * P::size;
  if (at >= size) return;
  const int64_t gate_at = at + at / width * width;
  const P gate = P::load(input, gate_at);
  P up = P::load(input, gate_at + width);
  for (int i = 0; i < P::size; ++i) up.set(i, gate[i] * sigmoid(gate[i]) * up[i]);
  up.store(output, at);
}

template <typename P>
__global__ void swiglu_backward(const void* gradient, const void* input, void* output, int64_t size,
                                int64_t width) {
  await_earlier_kernels();
  const int64_t at = thread_index() * P::size;
  if (at >= size) return;
  const int64_t gate_at = at + at / width * width;
  const P outer = P::load(gradient, at);
  P gate = P::load(input, gate_at);
  P up = P::load(input, gate_at + width);
  for (int i = 0; i < P::size; ++i) {
    const float value = gate[i];
    const float open = sigmoid(value);
    gate.set(i, outer[i] * up[i] * open * (1 + value * (1 - open)));
    up.set(i, outer[i] * value * open);
  }
  gate.store(output, gate_at);
  up.store(output, gate_at + width);
}

/// A block takes a row.
template <typename P>
__global__ void cross_entropy(Logits logits, float* losses, float* log_sums) {
  await_earlier_kernels();
  const int64_t row = blockIdx.x * logits.width;
  float largest = -INFINITY;
  for (int64_t at = threadIdx.x * P::size; at < logits.width; at += threads * P::size) {
    const P pack = P::load(logits.values, row + at);
    for (int i = 0; i < P::size; ++i) largest = fmaxf(largest, pack[i]);
  }
  largest = across_block(largest, [](float a, float b) { return fmaxf(a, b); });
  float sum = 0;
  for (int64_t at = threadIdx.x * P::size; at < logits.width; at += threads * P::size) {
    const P pack = P::load(logits.values, row + at);
    for (int i = 0; i < P::size; ++i) sum += __expf(pack[i] - largest);
  }
  const float log_sum = logf(block_sum(sum)) + largest;
  if (threadIdx.x != 0) return;
  const int label = logits.labels[blockIdx.x];
  log_sums[blockIdx.x] = log_sum;
  losses[blockIdx.x] =
      log_sum - P::load(logits.values, row + label - label % P::size)[label % P::size];
}

template <typename P>
__global__ void cross_entropy_backward(Logits logits, const float* gradient,
                                       int64_t gradient_stride, const float* log_sums,
                                       void* output) {
  await_earlier_kernels();
  const int64_t row = blockIdx.x * logits.width;
  const int label = logits.labels[blockIdx.x];
  const float outer = gradient[blockIdx.x * gradient_stride];
  const float log_sum = log_sums[blockIdx.x];
  for (int64_t at = threadIdx.x * P::size; at < logits.width; at += threads * P::size) {
    P pack = P::load(logits.values, row + at);
    for (int i = 0; i < P::size; ++i)
      pack.set(i, outer * (__expf(pack[i] - log_sum) - (at + i == label)));
    pack.store(output, row + at);
  }
}

void launch_rotate(Type type, const RotateArguments& call) {
  const RotateArguments::Heads &q = call.queries, &k = call.keys, &v = call.values;
  const int64_t pairs =
      call.batch * call.tokens * (q.count + k.count + v.count) * call.head_size / 2;
  with_pack(type,
            {call.head_size / 2, q.batch_stride, q.token_stride, q.head_stride, k.batch_stride,
             k.token_stride, k.head_stride, v.batch_stride, v.token_stride, v.head_stride},
            {q.values, k.values, v.values}, [&](auto pack) {
              launch(rotate_heads<decltype(pack)>, {blocks_for(pairs / pack.size)}, call);
            });
}

void launch_swiglu(Type type, const void* input, void* output, int64_t rows, int64_t width) {
  with_pack(type, {width}, {input}, [&](auto pack) {
    launch(swiglu<decltype(pack)>, {blocks_for(rows * width / pack.size)}, input, output,
           rows * width, width);
  });
}

void launch_swiglu_backward(Type type, const void* gradient, const void* input, void* output,
                            int64_t rows, int64_t width) {
  with_pack(type, {width}, {gradient, input}, [&](auto pack) {
    launch(swiglu_backward<decltype(pack)>, {blocks_for(rows * width / pack.size)}, gradient, input,
           output, rows * width, width);
  });
}

void launch_cross_entropy(const Logits& logits, float* losses, float* log_sums) {
  with_pack(logits.type, {logits.width}, {logits.values}, [&](auto pack) {
    launch(cross_entropy<decltype(pack)>, {dim3(logits.rows)}, logits, losses, log_sums);
  });
}

void launch_cross_entropy_backward(const Logits& logits, const float* gradient,
                                   int64_t gradient_stride, const float* log_sums, void* output) {
  with_pack(logits.type, {logits.width}, {logits.values}, [&](auto pack) {
    launch(cross_entropy_backward<decltype(pack)>, {dim3(logits.rows)}, logits, gradient,
           gradient_stride, log_sums, output);
  });
}

}  // namespace reprise::cuda
