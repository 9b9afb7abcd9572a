// A warp owns 16 tokens of one head and sweeps over those they meet, which its block brings into
// shared memory. The backward sweeps once for queries and once for keys, so no two blocks add to
// the same gradient.

#include "cuda/attention.h"
#include "cuda/fragments.cuh"

namespace reprise::cuda {
namespace {

constexpr int tokens_per_block = threads / 32 * 16;

/// One head of one sequence.
template <typename Scalar>
struct Head {
  Scalar* first;
  int stride;

  __device__ Scalar* operator[](int token) const { return first + int64_t{token} * stride; }
};

template <typename Scalar, int Size>
struct Tile {
  static constexpr int tokens = Size == 64 ? 64 : 128;
  static constexpr int lanes_per_token = Size / 8;
  static constexpr int rounds = tokens * lanes_per_token / threads;

  /// Keys and values, or queries and their outputs' gradients.
  alignas(16) Scalar scored[tokens][Size + 8], mixed[tokens][Size + 8];
  /// Of queries alone. A drift is an output times its gradient.
  alignas(16) float log_sums[tokens], drifts[tokens];
};

/// What fills a tile. Only queries have the last two.
template <typename Scalar>
struct Others {
  Head<Scalar> scored, mixed, outputs;
  const float* log_sums;
};

template <typename Scalar, int Size, bool OwnsKeys>
struct Warp {
  using Rows = Fragment<Size>;
  using Shared = Tile<Scalar, Size>;
  using Eight = Fetched<Pack<Scalar, 8>>;

  static constexpr float scale = Size == 16 ? 0.25F : Size == 32 ? 0.17677669529F : 0.125F;
  static constexpr float scale_to_base_2 = scale * 1.44269504089F;

  const AttentionCall& call;
  Shared (&tiles)[2];
  int sequence = blockIdx.y;
  /// Under a causal mask, the blocks with the most work start first.
  int block_first = (OwnsKeys ? blockIdx.z : gridDim.z - 1 - blockIdx.z) * tokens_per_block;
  int first = block_first + threadIdx.x / 32 * 16;
  unsigned turn = 0;  ///< Of the tiles.
  /// What this thread holds of the queries in the tile that is on its way.
  Eight coming_outputs[Shared::rounds] = {};
  float coming_log_sums[Shared::rounds] = {};

  __device__ Head<Scalar> head_in(const void* all, int heads, int head) const {
    auto* values = static_cast<Scalar*>(const_cast<void*>(all));
    return {values + (int64_t{sequence} * call.tokens * heads + head) * Size, heads * Size};
  }
  __device__ Head<Scalar> packed(const void* all, int head) const {
    return head_in(all, call.query_heads + 2 * call.key_heads, head);
  }
  __device__ Head<Scalar> output(const void* all, int head) const {
    return head_in(all, call.query_heads, head);
  }
  __device__ float* log_sums(int head) const {
    return call.log_sums + (int64_t{sequence} * call.query_heads + head) * call.tokens;
  }
  __device__ Others<Scalar> keys_for(int head) const {
    const int key =
        call.query_heads + static_cast<unsigned>(head * call.key_heads) / call.query_heads;
    return {packed(call.packed, key), packed(call.packed, key + call.key_heads)};
  }

  /// Rows past the end repeat the last token, and are never stored.
  __device__ int token(int half) const { return min(first + fragment_row(half), call.tokens - 1); }
  __device__ bool has_token(int half) const { return first + fragment_row(half) < call.tokens; }

  __device__ Operand<Scalar, Size> load(const Head<Scalar>& head) const {
    return {head[token(0)], head[token(1)]};
  }

  __device__ void store(Rows rows, const Head<Scalar>& head, float factor) const {
    rows.each([&](float& value, int group, int index) {
      if (index % 2 != 0 || !has_token(index / 2)) return;
      *reinterpret_cast<uint32_t*>(head[token(index / 2)] + fragment_column(group)) =
          rounded_pair<Scalar>(value * factor, rows.at[group][index + 1] * factor);
    });
  }

  __device__ Rows turned_back(const Rows& rows) const {
    if (!call.turns) return rows;
    Rows result;
    result.each([&](float& value, int group, int index) {
      constexpr int half = Rows::groups / 2;
      const auto angle = [&](int first_row) {
        const int at = (first_row + token(index / 2)) * (Size / 2) + fragment_column(group % half);
        return Pack<float, 2>::load(call.turns, at)[index % 2];
      };
      const float sin = group < half ? angle(call.tokens) : -angle(call.tokens);
      value = rows.at[group][index] * angle(0) + rows.at[group ^ half][index] * sin;
    });
    return result;
  }

  __device__ static int share_row(int round) {
    return (round * threads + threadIdx.x) / Shared::lanes_per_token;
  }
  __device__ static int share_channel() { return threadIdx.x % Shared::lanes_per_token * 8; }

  __device__ int begin() const { return OwnsKeys && call.is_causal ? block_first : 0; }
  __device__ int end() const {
    return !OwnsKeys && call.is_causal ? min(block_first + tokens_per_block, call.tokens)
                                       : call.tokens;
  }

  __device__ void fetch(const Others<Scalar>& others, int start) {
    Shared& tile = tiles[turn % 2];
#pragma unroll
    for (int round = 0; round < Shared::rounds; ++round) {
      const int row = share_row(round), channel = share_channel();
      const int token = min(start + row, end() - 1);
      copy_async(&tile.scored[row][channel], others.scored[token] + channel, true);
      copy_async(&tile.mixed[row][channel], others.mixed[token] + channel, true);
      if constexpr (OwnsKeys) {
        coming_outputs[round] = {others.outputs[token], channel, true};
        coming_log_sums[round] = others.log_sums[token];
      }
    }
    close_copy_group();
  }

  __device__ void receive(Shared& tile) const {
    await_copy_groups<0>();
#pragma unroll
    for (int round = 0; OwnsKeys && round < Shared::rounds; ++round) {
      const int row = share_row(round);
      const Eight gradients(tile.mixed[row], share_channel(), true);
      float drift = 0;
      for (int i = 0; i < 8; ++i) drift += gradients[i] * coming_outputs[round][i];
      for (int distance = 1; distance < Shared::lanes_per_token; distance *= 2)
        drift += __shfl_xor_sync(~0U, drift, distance);
      if (share_channel() != 0) continue;
      tile.drifts[row] = drift;
      tile.log_sums[row] = coming_log_sums[round];
    }
    __syncthreads();
  }

  __device__ void begin_sweep(const Others<Scalar>& others) { fetch(others, begin()); }

  /// Calls `visit` with the masked scores of each `Step` tokens, their tile and their first row.
  template <int Step, typename Visit>
  __device__ void sweep(const Operand<Scalar, Size>& own, const Others<Scalar>& others,
                        Visit visit) {
    for (int start = begin(); start < end(); start += Shared::tokens) {
      Shared& tile = tiles[turn++ % 2];
      receive(tile);
      if (start + Shared::tokens < end()) fetch(others, start + Shared::tokens);
      if (first >= call.tokens) continue;
      const int from = OwnsKeys && call.is_causal ? max(start, first / Step * Step) : start;
      const int to = min(start + Shared::tokens, !OwnsKeys && call.is_causal ? first + 16 : end());
#pragma unroll 1
      for (int other = from; other < to; other += Step) {
        Fragment<Step> scores;
        own.add_product_with_transposed(scores, tile.scored + (other - start));
        mask(scores, other);
        visit(scores, tile, other - start);
      }
    }
  }

  template <int Step>
  __device__ void mask(Fragment<Step>& scores, int other) const {
    const bool meets_diagonal = call.is_causal && other < first + 16 && first < other + Step;
    if (!meets_diagonal && other + Step <= call.tokens) return;
    scores.each([&](float& score, int group, int index) {
      const int own = token(index / 2);
      const int lowest = OwnsKeys && call.is_causal ? own : 0;
      const int highest = !OwnsKeys && call.is_causal ? own : call.tokens - 1;
      const int column = other + fragment_column(group) + index % 2;
      if ((OwnsKeys && column < lowest) || column > highest) score = -INFINITY;
    });
  }
};

template <typename Scalar, int Size>
__global__ void __launch_bounds__(threads, Size == 64 ? 2 : 3)
    attention(const __grid_constant__ AttentionCall call) {
  __shared__ Tile<Scalar, Size> tiles[2];
  Warp<Scalar, Size, false> warp{call, tiles};
  const int head = blockIdx.x;
  const Others<Scalar> keys = warp.keys_for(head);
  await_earlier_kernels();
  const auto queries = warp.load(warp.packed(call.packed, head));
  warp.begin_sweep(keys);

  constexpr int step = Size == 64 ? 32 : 64;
  Fragment<Size> mixed;
  float largest[2] = {-INFINITY, -INFINITY};
  float totals[2] = {};
  warp.template sweep<step>(queries, keys, [&](auto& scores, const auto& tile, int row) {
    float tops[2] = {-INFINITY, -INFINITY};
    scores.each([&](float score, int, int i) { tops[i / 2] = fmaxf(tops[i / 2], score); });
    float fades[2];
    for (int half = 0; half < 2; ++half) {
      const float top =
          fmaxf(largest[half], across_fragment_row(tops[half], Larger{}) * warp.scale_to_base_2);
      fades[half] = quick_exp2(largest[half] - top);
      largest[half] = top;
      totals[half] *= fades[half];
    }
    mixed.each([&](float& sum, int, int i) { sum *= fades[i / 2]; });
    scores.each([&](float& score, int, int i) {
      score = quick_exp2(fmaf(score, warp.scale_to_base_2, -largest[i / 2]));
      totals[i / 2] += score;
    });
    Operand<Scalar, step>(scores).add_product(mixed, tile.mixed + row);
  });

  for (int half = 0; half < 2; ++half) {
    const float total = across_fragment_row(totals[half], Sum{});
    totals[half] = __fdividef(1, total);
    if (warp.has_token(half) && fragment_column(0) == 0)
      warp.log_sums(head)[warp.token(half)] = largest[half] + __log2f(total);
  }
  mixed.each([&](float& sum, int, int i) { sum *= totals[i / 2]; });
  warp.store(mixed, warp.output(call.output, head), 1);
}

constexpr int backward_step = 32;

template <typename Scalar, int Size>
__device__ void differentiate_queries(Warp<Scalar, Size, false> warp, int head,
                                      const void* gradient, void* of_packed) {
  const AttentionCall& call = warp.call;
  const float log_sums[2] = {warp.log_sums(head)[warp.token(0)],
                             warp.log_sums(head)[warp.token(1)]};
  const auto queries = warp.load(warp.packed(call.packed, head));
  const auto outputs = warp.load(warp.output(call.output, head));
  const auto of_outputs = warp.load(warp.output(gradient, head));
  const Others<Scalar> keys = warp.keys_for(head);
  warp.begin_sweep(keys);
  Fragment<Size> of_queries;
  float drifts[2] = {};
  of_queries.each(
      [&](float, int group, int i) { drifts[i / 2] += of_outputs(group, i) * outputs(group, i); });
  for (float& drift : drifts) drift = across_fragment_row(drift, Sum{});

  warp.template sweep<backward_step>(queries, keys, [&](auto& scores, const auto& tile, int row) {
    Fragment<backward_step> of_shares;
    of_outputs.add_product_with_transposed(of_shares, tile.mixed + row);
    scores.each([&](float& score, int group, int i) {
      score = quick_exp2(fmaf(score, warp.scale_to_base_2, -log_sums[i / 2])) *
              (of_shares.at[group][i] - drifts[i / 2]);
    });
    Operand<Scalar, backward_step>(scores).add_product(of_queries, tile.scored + row);
  });
  warp.store(warp.turned_back(of_queries), warp.packed(of_packed, head), warp.scale);
}

/// `key` counts among all packed heads.
template <typename Scalar, int Size>
__device__ void differentiate_keys(Warp<Scalar, Size, true> warp, int key, const void* gradient,
                                   void* of_packed) {
  const AttentionCall& call = warp.call;
  const auto keys = warp.load(warp.packed(call.packed, key));
  const auto values = warp.load(warp.packed(call.packed, key + call.key_heads));
  const int sharing = static_cast<unsigned>(call.query_heads) / call.key_heads;
  const int first_head = (key - call.query_heads) * sharing;
  Fragment<Size> of_keys, of_values;
#pragma unroll 1
  for (int head = first_head; head < first_head + sharing; ++head) {
    const Others<Scalar> queries{warp.packed(call.packed, head), warp.output(gradient, head),
                                 warp.output(call.output, head), warp.log_sums(head)};
    warp.begin_sweep(queries);
    warp.template sweep<backward_step>(keys, queries, [&](auto& scores, const auto& tile, int row) {
      Fragment<backward_step> of_shares;
      values.add_product_with_transposed(of_shares, tile.mixed + row);
      scores.each([&](float& score, int group, int i) {
        const auto of_query = [&](const float* all) {
          return Pack<float, 2>::load(all, row + fragment_column(group))[i % 2];
        };
        score = quick_exp2(fmaf(score, warp.scale_to_base_2, -of_query(tile.log_sums)));
        of_shares.at[group][i] = score * (of_shares.at[group][i] - of_query(tile.drifts));
      });
      Operand<Scalar, backward_step>(scores).add_product(of_values, tile.mixed + row);
      Operand<Scalar, backward_step>(of_shares).add_product(of_keys, tile.scored + row);
    });
  }
  warp.store(warp.turned_back(of_keys), warp.packed(of_packed, key), warp.scale);
  warp.store(of_values, warp.packed(of_packed, key + call.key_heads), 1);
}

template <typename Scalar, int Size>
__global__ void __launch_bounds__(threads, Size == 64   ? 1
                                           : Size == 32 ? 2
                                                        : 3)
    attention_backward(const __grid_constant__ AttentionCall call, const void* gradient,
                       void* of_packed) {
  __shared__ Tile<Scalar, Size> tiles[2];
  const int head = blockIdx.x;
  await_earlier_kernels();
  if (head < call.query_heads) {
    differentiate_queries<Scalar, Size>({call, tiles}, head, gradient, of_packed);
  } else {
    differentiate_keys<Scalar, Size>({call, tiles}, head, gradient, of_packed);
  }
}

Grid grid_for(const AttentionCall& call, int heads) {
  return {dim3(heads, call.batch, (call.tokens - 1) / tokens_per_block + 1)};
}

}  // namespace

void launch_attention(const AttentionCall& call) {
  with_width(call.type, call.head_size, [&](auto scalar, auto size) {
    launch(attention<decltype(scalar), size.value>, grid_for(call, call.query_heads), call);
  });
}

void launch_attention_backward(const AttentionCall& call, const void* gradient, void* of_packed) {
  with_width(call.type, call.head_size, [&](auto scalar, auto size) {
    launch(attention_backward<decltype(scalar), size.value>,
           grid_for(call, call.query_heads + call.key_heads), call, gradient, of_packed);
  });
}

}  // namespace reprise::cuda
