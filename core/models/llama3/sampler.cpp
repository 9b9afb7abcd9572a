#include "models/llama3/sampler.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

namespace reprise::models::llama3 {

Sampler::Sampler(const Network& network, Options options, const at::TensorOptions& like_weights)
    : network_(network), options_(options) {
  const Architecture& sizes = network.sizes();
  const int64_t slots = options.length + 1;
  turns_ = network.turns(slots).to(like_weights.device());
  slots_ = at::arange(slots, like_weights.dtype(at::kLong));
  position_ = at::zeros({1}, slots_.options());
  tokens_ = at::zeros({slots}, slots_.options());
  cache_ = at::zeros({sizes.layers, 2, sizes.key_heads, slots, sizes.head_size}, like_weights);
}

at::Tensor Sampler::attend(int64_t layer, const ops::Heads& heads, const at::Tensor& is_current,
                           const at::Tensor& mask) {
  at::Tensor keys = cache_[layer][0];
  at::Tensor values = cache_[layer][1];
  at::where_out(keys, is_current, heads.keys[0], keys);
  at::where_out(values, is_current, heads.values[0], values);
  const int64_t size = keys.size(2);
  const at::Tensor groups = heads.queries.reshape({keys.size(0), -1, size});
  const at::Tensor scores =
      at::baddbmm(mask, groups, keys.mT(), 1, 1 / std::sqrt(static_cast<double>(size)));
  return scores.softmax(2).bmm(values).view({1, 1, -1});
}

void Sampler::draw_next(const at::Tensor& noise) {
  const at::Tensor age = position_ - slots_;
  const at::Tensor is_current = (age == 0).unsqueeze(1);
  const at::Tensor mask = ((age >= 0) & (age < options_.context)).to(cache_.scalar_type()).log();
  const at::Tensor turns = turns_.index_select(1, position_);
  const at::Tensor logits = network_.logits(
      tokens_.gather(0, position_).unsqueeze(0), [&](int64_t layer, const at::Tensor& packed) {
        return attend(layer, ops::rotary_heads(packed, turns, network_.sizes().query_heads),
                      is_current, mask);
      });
  const at::Tensor scores = logits.flatten().narrow(0, 0, options_.choices);
  const at::Tensor next = noise.add(scores, 1 / options_.temperature).argmax();
  at::where_out(tokens_, age == -1, next, tokens_);
  position_.add_(1);
}

std::vector<int64_t> Sampler::continue_from(int64_t first, const Repeat& repeat) {
  at::Generator random = at::detail::createCPUGenerator(options_.seed);
  position_.zero_();
  cache_.zero_();
  tokens_.fill_(first);
  const graph::Function draw = [this](const Tree& inputs) {
    draw_next(inputs[0].tensor());
    return Tree();
  };
  for (int64_t count = 0; count < options_.length; ++count) {
    // The largest of logits plus Gumbel noise is a draw from their softmax.
    const at::Tensor noise = at::empty({options_.choices}).exponential_(1, random).log_().neg_();
    repeat("sample", draw, Tree::list({noise}));
  }
  const at::Tensor drawn = tokens_.cpu();
  return {drawn.data_ptr<int64_t>() + 1, drawn.data_ptr<int64_t>() + drawn.numel()};
}

}  // namespace reprise::models::llama3
