#include <cfloat>

#include "cuda/rows.cuh"
#include "cuda/swiglu.cuh"
#include "cuda/transformer.h"

namespace reprise::cuda {

/// Where this thread's gates lie in rows of `width` gates and as many values. The row is counted in
/// packs; counted in values, nvcc loses track of the alignment and splits a store into four.
template <typename P>
__device__ int64_t own_gate(int64_t width) {
  return thread_index() * P::size + thread_index() / (width / P::size) * width;
}

template <typename P>
__global__ void swiglu(const void* input, void* output, int64_t rows, int64_t width) {
  const int64_t at = thread_index() * P::size;
  const int64_t gate_at = own_gate<P>(width);
  await_earlier_kernels();
  if (at >= rows * width) return;
  constexpr auto fetch = Fetched<P>::in_passing;
  swiglu_of(fetch(input, gate_at), fetch(input, gate_at + width)).store(output, at);
}

template <typename P>
__global__ void swiglu_backward(const void* gradient, const void* input, void* output, int64_t rows,
                                int64_t width) {
  const int64_t at = thread_index() * P::size;
  const int64_t gate_at = own_gate<P>(width);
  await_earlier_kernels();
  if (at >= rows * width) return;
  constexpr auto fetch = Fetched<P>::in_passing;
  store_swiglu_gradients(fetch(gradient, at), fetch(input, gate_at), fetch(input, gate_at + width),
                         output, gate_at, width);
}

__host__ __device__ inline int count_of(const Tokens& tokens) {
  return tokens.rows * tokens.columns;
}

__device__ inline int token_at(const Tokens& tokens, int index) {
  return tokens.values[index / tokens.columns * tokens.stride + index % tokens.columns];
}

constexpr int packs_at_once = 4;

/// Shares the packs of a row among a team.
template <typename P, typename Visit>
__device__ void each_pack_of(const Logits& logits, int row, Visit visit) {
  const int step = blockDim.x * P::size;
  const int width = logits.width;
  for (int first = threadIdx.x * P::size; first < width; first += packs_at_once * step) {
    Fetched<P> packs[packs_at_once];
#pragma unroll
    for (int turn = 0; turn < packs_at_once; ++turn)
      packs[turn] = {logits.values, row * logits.width + first + turn * step,
                     first + turn * step < width};
#pragma unroll
    for (int turn = 0; turn < packs_at_once; ++turn) {
      if (first + turn * step < width) visit(packs[turn], first + turn * step);
    }
  }
}

template <typename P>
__global__ void cross_entropy(Logits logits, float* losses, float* log_sums) {
  await_earlier_kernels();
  const int row = min(own_row(), count_of(logits.labels) - 1);
  const int label = token_at(logits.labels, row);
  float largest = -FLT_MAX;
  float sum = 0;
  each_pack_of<P>(logits, row, [&](const Fetched<P>& pack, int /*column*/) {
    const float earlier = largest;
    for (int i = 0; i < P::size; ++i) largest = fmaxf(largest, pack[i]);
    sum *= quick_exp(earlier - largest);
    for (int i = 0; i < P::size; ++i) sum += quick_exp(pack[i] - largest);
  });
  using Scalar = typename Fetched<P>::Scalar;
  const float chosen = Pack<Scalar, 1>::load(logits.values, row * logits.width + label)[0];
  const float top = across_team(largest, Larger{});
  const float log_sum = logf(across_team(sum * quick_exp(largest - top), Sum{})) + top;
  if (threadIdx.x != 0 || row != own_row()) return;
  log_sums[row] = log_sum;
  losses[row] = log_sum - chosen;
}

__global__ void mean_loss(const float* losses, int count, float* mean) {
  await_earlier_kernels();
  Pack<float, 1> sum{};
  add_packs<Pack<float, 1>>(sum, losses, (count - threadIdx.x + threads - 1) / threads,
                            [](int turn) { return turn * threads + threadIdx.x; });
  const float total = block_sum(sum[0]);
  if (threadIdx.x == 0) *mean = total / count;
}

template <typename P>
__global__ void cross_entropy_backward(Logits logits, const float* gradient, const float* log_sums,
                                       void* output) {
  await_earlier_kernels();
  const int row = own_row();
  if (row >= count_of(logits.labels)) return;
  const int label = token_at(logits.labels, row);
  const float outer = *gradient / count_of(logits.labels);
  const float log_sum = log_sums[row];
  each_pack_of<P>(logits, row, [&](const Fetched<P>& pack, int column) {
    Pack<float, P::size> inner;
    for (int i = 0; i < P::size; ++i)
      inner.at[i] = outer * (quick_exp(pack[i] - log_sum) - (column + i == label ? 1.0F : 0.0F));
    Fetched<P>(inner).store(output, row * logits.width + column);
  });
}

template <typename P>
__global__ void embed(Embedding call, const void* table, void* output) {
  await_earlier_kernels();
  const int row = own_row();
  if (row >= count_of(call.tokens)) return;
  const int token = token_at(call.tokens, row);
  for (int at = threadIdx.x * P::size; at < call.width; at += blockDim.x * P::size)
    P::load(table, token * call.width + at).store(output, row * call.width + at);
}

constexpr int looks = 8;
constexpr int stretch = 32 * looks;

/// Shares the tokens among a block's warps, a stretch at a time. `visit` gets the lane's tokens,
/// which are 32 apart and -1 past a row's end, and the place of the first.
template <typename Visit>
__device__ void each_stretch_of(const Tokens& tokens, Visit visit) {
  const int stretches_per_row = (tokens.columns - 1) / stretch + 1;
  for (int turn = threadIdx.y; turn < tokens.rows * stretches_per_row; turn += blockDim.y) {
    const int row = turn / stretches_per_row;
    const int column = turn % stretches_per_row * stretch + threadIdx.x;
    int seen[looks];
    for (int look = 0; look < looks; ++look) {
      const int at = column + 32 * look;
      seen[look] = at < tokens.columns ? tokens.values[row * tokens.stride + at] : -1;
    }
    visit(seen, row * tokens.columns + column);
  }
}

/// Finds where `token` stands and sums those rows, so no order is left to chance.
template <typename P>
__device__ Pack<float, P::size> sum_for_token(const Embedding& call, const void* gradient,
                                              int token, int channel) {
  __shared__ int places_of_warps[threads / 32][stretch];
  int* places = places_of_warps[threadIdx.y];
  Pack<float, P::size> sums{};
  each_stretch_of(call.tokens, [&](const int (&seen)[looks], int place) {
    int found = 0;
    for (int look = 0; look < looks; ++look) {
      const unsigned matches = __ballot_sync(~0U, seen[look] == token);
      if (seen[look] == token)
        places[found + __popc(matches & ((1U << threadIdx.x) - 1))] = place + 32 * look;
      found += __popc(matches);
    }
    __syncwarp();
    add_packs<P>(sums, gradient, channel < call.width ? found : 0,
                 [&](int index) { return places[index] * call.width + channel; });
    __syncwarp();
  });
  sum_over_teams(sums);
  return sums;
}

constexpr int most_tokens_per_block = 32;

/// A block serves the tokens that leave its index when divided by the blocks along x, a power of
/// two. Most of a large vocabulary is not in a batch, and one look at the batch tells which.
template <typename P>
__global__ void embed_backward(Embedding call, const void* gradient, void* of_table) {
  const int shift = __popc(gridDim.x - 1);
  const int channel = own_pack() * P::size;
  await_earlier_kernels();
  unsigned used = 0;
  each_stretch_of(call.tokens, [&](const int (&seen)[looks], int /*place*/) {
    for (const int token : seen) {
      if (token >= 0 && (token & (gridDim.x - 1)) == blockIdx.x) used |= 1U << (token >> shift);
    }
  });
  used = across_block(used, [](unsigned a, unsigned b) { return a | b; });
  for (int token = blockIdx.x; token < call.vocabulary; token += gridDim.x, used >>= 1) {
    const auto sums =
        used & 1 ? sum_for_token<P>(call, gradient, token, channel) : Pack<float, P::size>{};
    if (threadIdx.y == 0 && channel < call.width)
      store_as({of_table, call.type}, token * call.width + channel, sums);
  }
}

/// A team for each of `tokens`, whose threads take a few packs each.
static Grid grid_for(const Tokens& tokens, int64_t packs) {
  const dim3 teams = teams_of(std::min<int64_t>((packs - 1) / packs_at_once + 1, threads));
  return {blocks_for(count_of(tokens), teams), teams};
}

void launch_swiglu(Type type, const void* input, void* output, int64_t rows, int64_t width) {
  with_pack(type, {width}, {input}, [&](auto pack) {
    launch(swiglu<decltype(pack)>, {blocks_for(rows * width / pack.size)}, input, output, rows,
           width);
  });
}

void launch_swiglu_backward(Type type, const void* gradient, const void* input, void* output,
                            int64_t rows, int64_t width) {
  with_pack(type, {width}, {gradient, input}, [&](auto pack) {
    launch(swiglu_backward<decltype(pack)>, {blocks_for(rows * width / pack.size)}, gradient, input,
           output, rows, width);
  });
}

void launch_cross_entropy(const Logits& logits, float* losses, float* log_sums, float* mean) {
  with_pack(logits.type, {logits.width}, {logits.values}, [&](auto pack) {
    launch(cross_entropy<decltype(pack)>, grid_for(logits.labels, logits.width / pack.size), logits,
           losses, log_sums);
  });
  launch(mean_loss, {1}, losses, count_of(logits.labels), mean);
}

void launch_cross_entropy_backward(const Logits& logits, const float* gradient,
                                   const float* log_sums, void* output) {
  with_pack(logits.type, {logits.width}, {logits.values}, [&](auto pack) {
    launch(cross_entropy_backward<decltype(pack)>,
           grid_for(logits.labels, logits.width / pack.size), logits, gradient, log_sums, output);
  });
}

void launch_embedding(const Embedding& call, const void* table, void* output) {
  with_pack(call.type, {call.width}, {table}, [&](auto pack) {
    launch(embed<decltype(pack)>, grid_for(call.tokens, call.width / pack.size), call, table,
           output);
  });
}

void launch_embedding_backward(const Embedding& call, const void* gradient, void* of_table) {
  with_pack(call.type, {call.width}, {gradient}, [&](auto pack) {
    unsigned blocks = 512;
    while (blocks * most_tokens_per_block < call.vocabulary) blocks *= 2;
    launch(embed_backward<decltype(pack)>,
           {dim3(blocks, (call.width / pack.size - 1) / 32 + 1), teams_of(32)}, call, gradient,
           of_table);
  });
}

}  // namespace reprise::cuda
