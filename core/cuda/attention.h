#pragma once

#include "cuda/kernels.h"

namespace reprise::cuda {

/// Needs capability 80, a type of 16 bits, and heads of 16, 32 or 64 channels.
struct AttentionCall {
  Type type;
  const void* packed;  ///< [batch, tokens, query, key and value heads, head size]
  const float* turns;  ///< Null where nothing is turned.
  void* output;        ///< [batch, tokens, query heads, head size]
  float* log_sums;     ///< [batch, query heads, tokens], to base 2.
  int32_t batch, tokens, query_heads, key_heads, head_size;
  bool is_causal;
};

void launch_attention(const AttentionCall& call);
void launch_attention_backward(const AttentionCall& call, const void* gradient, void* of_packed);

}  // namespace reprise::cuda
