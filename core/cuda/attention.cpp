#include "cuda/attention.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include "cuda/arrays.h"
#include "ops/transformer.h"

namespace reprise::cuda {
namespace {

/// Where tests/bench/transformer_bench.cpp finds the kernels faster than LibTorch's.
bool has_attention_kernel(const at::Tensor& packed) {
  static const int TEMP_longest = std::getenv("LONGEST") ? atoi(std::getenv("LONGEST")) : 256;
  const int64_t size = packed.size(3);
  return compiled_capability() >= 80 && has_kernels(packed) && packed.element_size() == 2 &&
         (size == 16 || size == 32 || (size == 64 && packed.size(1) <= TEMP_longest));
}

at::Tensor fused_attention(const at::Tensor& input, const at::Tensor& turns, int64_t query_heads,
                           bool is_causal) {
  if (!has_attention_kernel(input))
    return ops::plain::attention(input, turns, query_heads, is_causal);
  const at::Tensor packed = aligned(input);
  const at::Tensor angles = aligned(turns);
  const auto size = [&](int dimension) { return static_cast<int32_t>(packed.size(dimension)); };
  const auto queries = static_cast<int32_t>(query_heads);
  at::Tensor output = at::empty({size(0), size(1), query_heads * size(3)}, packed.options());
  const at::Tensor log_sums = at::empty({size(0), queries, size(1)}, floats_like(packed));
  const AttentionCall call{.type = type_of(packed),
                           .packed = packed.const_data_ptr(),
                           .turns = angles.defined() ? angles.const_data_ptr<float>() : nullptr,
                           .output = output.data_ptr(),
                           .log_sums = log_sums.data_ptr<float>(),
                           .batch = size(0),
                           .tokens = size(1),
                           .query_heads = queries,
                           .key_heads = (size(2) - queries) / 2,
                           .head_size = size(3),
                           .is_causal = is_causal};
  launch_attention(call);
  attach_backward("AttentionBackward", {input}, {output},
                  [call, kept = Tensors{packed, angles, output.detach(), log_sums}](
                      const Tensors& gradients, const std::vector<bool>& /*wanted*/) -> Tensors {
                    const at::Tensor of_packed = at::empty_like(kept[0]);
                    launch_attention_backward(call, aligned(gradients[0]).const_data_ptr(),
                                              of_packed.data_ptr());
                    return {of_packed};
                  });
  return output;
}

}  // namespace

TORCH_LIBRARY_IMPL(reprise, AutogradCUDA, library) { library.impl("attention", fused_attention); }

}  // namespace reprise::cuda
