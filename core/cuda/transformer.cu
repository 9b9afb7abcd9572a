#include <cfloat>

#include "cuda/rows.cuh"
#include "cuda/transformer.h"

namespace reprise::cuda {

__device__ inline float quick_exp(float value) { return quick_exp2(value * 1.44269504089F); }

__device__ inline float sigmoid(float value) { return __fdividef(1, 1 + quick_exp(-value)); }

template <typename P>
__global__ void swiglu(const void* input, void* output, int64_t rows, int64_t width) {
  await_earlier_kernels();
  if (own_row() >= rows || own_pack() * P::size >= width) return;
  const int64_t at = own_row() * width + own_pack() * P::size;
  const int64_t gate_at = at + own_row() * width;
  const Fetched<P> gate(input, gate_at, true), up(input, gate_at + width, true);
  Pack<float, P::size> result;
  for (int i = 0; i < P::size; ++i) result.at[i] = gate[i] * sigmoid(gate[i]) * up[i];
  Fetched<P>(result).store(output, at);
}

template <typename P>
__global__ void swiglu_backward(const void* gradient, const void* input, void* output, int64_t rows,
                                int64_t width) {
  await_earlier_kernels();
  if (own_row() >= rows || own_pack() * P::size >= width) return;
  const int64_t at = own_row() * width + own_pack() * P::size;
  const int64_t gate_at = at + own_row() * width;
  const Fetched<P> gate(input, gate_at, true), up(input, gate_at + width, true);
  const Fetched<P> outer(gradient, at, true);
  Pack<float, P::size> of_gate, of_up;
  for (int i = 0; i < P::size; ++i) {
    const float open = sigmoid(gate[i]);
    of_gate.at[i] = outer[i] * up[i] * open * (1 + gate[i] * (1 - open));
    of_up.at[i] = outer[i] * gate[i] * open;
  }
  Fetched<P>(of_gate).store(output, gate_at);
  Fetched<P>(of_up).store(output, gate_at + width);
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
      unsigned hits = 0;
      for (int look = 0; look < looks; ++look) {
        const int at = column + 32 * look;
        const int token = tokens.values[row * tokens.stride + min(at, tokens.columns - 1)];
        hits |= (at < tokens.columns && token == blockIdx.x) << look;
      }
      if (!__any_sync(~0U, hits != 0)) continue;
      has_found = true;
      int found = 0;
      for (int look = 0; look < looks; ++look) {
        const unsigned matches = __ballot_sync(~0U, hits >> look & 1);
        if (hits >> look & 1) {
          places[found + __popc(matches & ((1U << threadIdx.x) - 1))] =
              row * tokens.columns + column + 32 * look;
        }
        found += __popc(matches);
      }
      __syncwarp();
      add_packs<P>(sums, gradient, channel < call.width ? found : 0,
                   [&](int index) { return places[index] * call.width + channel; });
      __syncwarp();
    }
    is_used = __syncthreads_or(has_found);
    if (is_used) sum_over_teams(sums);
    if (threadIdx.y == 0 && channel < call.width)
      store_as({of_table, call.type}, blockIdx.x * call.width + channel, sums);
  }
}

/// A team for each of `tokens`, whose threads take a few packs each.
static Grid grid_for(const Tokens& tokens, int64_t packs) {
  const dim3 teams = teams_of(std::min<int64_t>((packs - 1) / packs_at_once + 1, threads));
  return {blocks_for(count_of(tokens), teams), teams};
}

void launch_swiglu(Type type, const void* input, void* output, int64_t rows, int64_t width) {
  with_pack(type, {width}, {input}, [&](auto pack) {
    launch(swiglu<decltype(pack)>, grid_over(rows, width / pack.size), input, output, rows, width);
  });
}

void launch_swiglu_backward(Type type, const void* gradient, const void* input, void* output,
                            int64_t rows, int64_t width) {
  with_pack(type, {width}, {gradient, input}, [&](auto pack) {
    launch(swiglu_backward<decltype(pack)>, grid_over(rows, width / pack.size), gradient, input,
           output, rows, width);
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
    launch(embed_backward<decltype(pack)>, {dim3(call.vocabulary), teams_of(32)}, call, gradient,
           of_table);
  });
}

}  // namespace reprise::cuda
