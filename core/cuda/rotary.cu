#include "cuda/attention.h"
#include "cuda/rows.cuh"

namespace reprise::cuda {

/// A thread takes one pack from each half of a head.
template <typename P>
__global__ void rotate_heads(RotateArguments call) {
  const unsigned half = call.head_size / 2;
  const int heads = call.queries.count + call.keys.count + call.values.count;
  const int packed_head = own_pack() * P::size / half;
  const int channel = own_pack() * P::size % half;
  const unsigned row = own_row();
  const unsigned tokens = call.tokens;
  const int64_t token = row % tokens;

  const bool is_value = packed_head >= call.queries.count + call.keys.count;
  const bool is_query = packed_head < call.queries.count;
  const RotateArguments::Heads source = is_query   ? call.queries
                                        : is_value ? call.values
                                                   : call.keys;
  const int head =
      packed_head - (is_query ? 0 : call.queries.count + (is_value ? call.keys.count : 0));
  const int64_t from = row / tokens * source.batch_stride + token * source.token_stride +
                       head * source.head_stride + channel;
  await_earlier_kernels();
  if (row >= call.batch * call.tokens || packed_head >= heads) return;
  using Floats = Pack<float, P::size>;
  const Fetched<P> low(source.values, from, true), high(source.values, from + half, true);
  const Floats cosines = Floats::load(call.turns, token * half + channel);
  const Floats sines = Floats::load(call.turns, (tokens + token) * half + channel);
  P turned[2];
  for (int i = 0; i < P::size; ++i) {
    const float sin = sines[i] * call.direction;
    turned[0].set(i, is_value ? low[i] : low[i] * cosines[i] - high[i] * sin);
    turned[1].set(i, is_value ? high[i] : low[i] * sin + high[i] * cosines[i]);
  }
  const int64_t to = (int64_t{row} * heads + packed_head) * call.head_size + channel;
  turned[0].store(call.output, to);
  turned[1].store(call.output, to + half);
}

void launch_rotate(Type type, const RotateArguments& call) {
  const RotateArguments::Heads &q = call.queries, &k = call.keys, &v = call.values;
  const int64_t pairs = (q.count + k.count + v.count) * call.head_size / 2;
  with_pack(type,
            {call.head_size / 2, q.batch_stride, q.token_stride, q.head_stride, k.batch_stride,
             k.token_stride, k.head_stride, v.batch_stride, v.token_stride, v.head_stride},
            {q.values, k.values, v.values}, [&](auto pack) {
              launch(rotate_heads<decltype(pack)>,
                     grid_over(call.batch * call.tokens, pairs / pack.size), call);
            });
}

}  // namespace reprise::cuda
