#include <cfloat>

#include "cuda/rows.cuh"
#include "cuda/transformer.h"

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

__device__ inline float sigmoid(float value) { return __fdividef(1, 1 + __expf(-value)); }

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

__host__ __device__ inline int count_of(const Tokens& tokens) { return tokens.rows * tokens.columns; }

__device__ inline int token_at(const Tokens& tokens, int index) {
  return tokens.values[index / tokens.columns * tokens.stride + index % tokens.columns];
}

template <typename P>
__global__ void cross_entropy(Logits logits, float* losses, float* log_sums) {
  await_earlier_kernels();
  const int own_row = blockIdx.x * blockDim.y + threadIdx.y;
  const int row = min(own_row, count_of(logits.labels) - 1);
  const int label = token_at(logits.labels, row);
  float largest = -FLT_MAX;
  float sum = 0;
#pragma unroll 4
  for (int at = threadIdx.x * P::size; at < logits.width; at += blockDim.x * P::size) {
    const P pack = P::load(logits.values, row * logits.width + at);
    const float earlier = largest;
    for (int i = 0; i < P::size; ++i) largest = fmaxf(largest, pack[i]);
    sum *= __expf(earlier - largest);
    for (int i = 0; i < P::size; ++i) sum += __expf(pack[i] - largest);
  }
  using Scalar = std::decay_t<decltype(P::at[0])>;
  const float chosen = Pack<Scalar, 1>::load(logits.values, row * logits.width + label)[0];
  const float top = across_team(largest, Larger{});
  const float log_sum = logf(across_team(sum * __expf(largest - top), Sum{})) + top;
  if (threadIdx.x != 0 || row != own_row) return;
  log_sums[row] = log_sum;
  losses[row] = log_sum - chosen;
}

template <typename P>
__global__ void cross_entropy_backward(Logits logits, const float* gradient, const float* log_sums,
                                       void* output) {
  await_earlier_kernels();
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= count_of(logits.labels)) return;
  const int label = token_at(logits.labels, row);
  const float outer = *gradient / count_of(logits.labels);
  const float log_sum = log_sums[row];
  for (int at = threadIdx.x * P::size; at < logits.width; at += blockDim.x * P::size) {
    P pack = P::load(logits.values, row * logits.width + at);
    for (int i = 0; i < P::size; ++i)
      pack.set(i, outer * (__expf(pack[i] - log_sum) - (at + i == label)));
    pack.store(output, row * logits.width + at);
  }
}

template <typename P>
__global__ void embed(Embedding call, const void* table, void* output) {
  await_earlier_kernels();
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= count_of(call.tokens)) return;
  const int token = token_at(call.tokens, row);
  for (int at = threadIdx.x * P::size; at < call.width; at += blockDim.x * P::size)
    P::load(table, token * call.width + at).store(output, row * call.width + at);
}

/// A block finds where its token stands and sums those rows, so no order is left to chance. Its
/// warps take stretches of the tokens in turn.
template <typename P>
__global__ void embed_backward(Embedding call, const void* gradient, void* of_table) {
  constexpr int looks = 8;
  constexpr int stretch = 32 * looks;
  __shared__ int places_of_warps[threads / 32][stretch];
  int* places = places_of_warps[threadIdx.y];
  const Tokens& tokens = call.tokens;
  const int stretches_per_row = (tokens.columns - 1) / stretch + 1;
  await_earlier_kernels();
  bool is_used = true;
  for (int first = 0; first < call.width; first += 32 * P::size) {
    const int channel = first + threadIdx.x * P::size;
    Pack<float, P::size> sums{};
    bool has_found = false;
    for (int turn = threadIdx.y; is_used && turn < tokens.rows * stretches_per_row;
         turn += blockDim.y) {
      const int row = turn / stretches_per_row;
      const int column = turn % stretches_per_row * stretch + threadIdx.x;
      int seen[looks];
      for (int look = 0; look < looks; ++look) {
        const int at = column + 32 * look;
        seen[look] = at < tokens.columns ? tokens.values[row * tokens.stride + at] : -1;
      }
      int found = 0;
      for (int look = 0; look < looks; ++look) {
        const unsigned matches = __ballot_sync(~0U, seen[look] == blockIdx.x);
        if (seen[look] == blockIdx.x) {
          places[found + __popc(matches & ((1U << threadIdx.x) - 1))] =
              row * tokens.columns + column + 32 * look;
        }
        found += __popc(matches);
      }
      has_found |= found > 0;
      __syncwarp();
#pragma unroll 8
      for (int index = 0; index < (channel < call.width ? found : 0); ++index) {
        const P pack = P::load(gradient, places[index] * call.width + channel);
        for (int i = 0; i < P::size; ++i) sums.at[i] += pack[i];
      }
      __syncwarp();
    }
    is_used = __syncthreads_or(has_found);
    if (is_used) sum_over_teams(sums);
    if (threadIdx.y == 0 && channel < call.width)
      store_as({of_table, call.type}, blockIdx.x * call.width + channel, sums);
  }
}

/// A team for each of `tokens`, whose threads take about four packs each.
static Grid grid_for(const Tokens& tokens, int64_t packs) {
  const dim3 teams = teams_of(std::min<int64_t>((packs + 3) / 4, threads));
  return {blocks_for(count_of(tokens), teams), teams};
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
    launch(cross_entropy<decltype(pack)>, grid_for(logits.labels, logits.width / pack.size), logits,
           losses, log_sums);
  });
}

void launch_cross_entropy_backward(const Logits& logits, const float* gradient,
                                   const float* log_sums, void* output) {
  with_pack(logits.type, {logits.width}, {logits.values}, [&](auto pack) {
    launch(cross_entropy_backward<decltype(pack)>, grid_for(logits.labels, logits.width / pack.size),
           logits, gradient, log_sums, output);
  });
}

void launch_embedding(const Embedding& call, const void* table, void* output) {
  with_pack(call.type, {call.width}, {table}, [&](auto pack) {
    launch(embed<decltype(pack)>, grid_for(call.tokens, call.width / pack.size), call, table, output);
  });
}

void launch_embedding_backward(const Embedding& call, const void* gradient, void* of_table) {
  with_pack(call.type, {call.width}, {gradient}, [&](auto pack) {
    launch(embed_backward<decltype(pack)>, {dim3(call.vocabulary), teams_of(32)}, call, gradient,
           of_table);
  });
}

}  // namespace reprise::cuda
