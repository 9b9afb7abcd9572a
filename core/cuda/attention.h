#pragma once

#include "cuda/kernels.h"

namespace reprise::cuda {

struct RotateArguments {
  struct Heads {
    const void* values;
    int64_t batch_stride, token_stride, head_stride;
    int32_t count;
  };
  Heads queries, keys, values;
  const float* turns;
  void* output;
  int64_t batch, tokens;
  int32_t head_size;
  float direction;
};
void launch_rotate(Type type, const RotateArguments& arguments);

/// Needs capability 80, a type of 16 bits, and heads of 16, 32 or 64 channels.
struct AttentionCall {
  Type type;
  const void* packed;  ///< [batch, tokens, query, key and value heads, head size]
  const float* turns;  ///< Already applied to `packed`, and undone on its gradient. May be null.
  void* output;        ///< [batch, tokens, query heads, head size]
  float* log_sums;     ///< [batch, query heads, tokens], to base 2.
  int32_t batch, tokens, query_heads, key_heads, head_size;
  bool is_causal;
};

void launch_attention(const AttentionCall& call);
void launch_attention_backward(const AttentionCall& call, const void* gradient, void* of_packed);

}  // namespace reprise::cuda
