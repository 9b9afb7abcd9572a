#pragma once

#include <ATen/core/Tensor.h>

/// Each has a backward, and sums in fp32 whatever its tensors' type.
namespace reprise::ops {

struct Heads {
  at::Tensor queries, keys, values;  ///< [batch, heads, tokens, head size]
};

/// Splits `packed`, [batch, tokens, heads, head size], into its query, key and value heads, and
/// turns channel j of queries and keys with channel j + size / 2. `turns` has the cosines and the
/// sines: [2, tokens, size / 2].
Heads rotary_heads(const at::Tensor& packed, const at::Tensor& turns, int64_t query_heads);

/// Neighbouring query heads share a key head where there are fewer of those.
at::Tensor causal_attention(const Heads& heads);

/// Every token attends to every token.
at::Tensor attention(const Heads& heads);

/// SiLU of the first half of the last dimension, times the second half.
at::Tensor swiglu(const at::Tensor& gate_and_up);

/// The loss of each row of `logits`, in fp32. Labels are int32.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels);

}  // namespace reprise::ops
