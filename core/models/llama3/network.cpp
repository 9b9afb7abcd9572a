#include "models/llama3/network.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/stack.h>
#include <fmt/core.h>

#include <numbers>

#include "profile/scope.h"

namespace reprise::models::llama3 {
namespace {

using at::Tensor;
using profile::Scope;

Tensor project(const char* name, const Tensor& input, const Parameter& weight) {
  const Scope scope(name);
  return ops::linear(input, weight.tensor);
}

Tensor gated_mlp(const Tensor& input, const Parameter& gate_up, const Parameter& down) {
  const Scope mlp("mlp");
  const ops::Gated gated = [&] {
    const Scope scope("gate_up_proj");
    return ops::gated_linear(input, gate_up.tensor);
  }();
  const Scope scope("down_proj");
  return ops::linear_after_gate(gated, down.tensor);
}

}  // namespace

Network::Network(const Architecture& sizes, Parameters& parameters) : sizes_(sizes) {
  const int64_t width = sizes.width;
  const int64_t queries = sizes.query_heads * sizes.head_size;
  const int64_t keys = sizes.key_heads * sizes.head_size;
  const auto declare = [&](const std::string& prefix,
                           std::vector<Parameter::Part> parts) -> Parameter& {
    for (Parameter::Part& part : parts) part.name = prefix + part.name + ".weight";
    return parameters.emplace_back(Parameter{std::move(parts)});
  };
  const double head_deviation = 1 / std::sqrt(static_cast<double>(width));
  const Initializer head = truncated_normal(head_deviation, 3 * head_deviation);
  const Initializer usual = normal(0.02);

  embedding_ = &declare(
      "model.", {{"embed_tokens", {sizes.vocabulary, width}, sizes.tied ? head : normal(1)}});
  for (int64_t index = 0; index < sizes.layers; ++index) {
    const std::string name = fmt::format("layers.{}", index);
    const std::string prefix = "model." + name + ".";
    const Initializer by_depth = normal(0.02 / std::sqrt(2.0 * static_cast<double>(index + 1)));
    layers_.push_back({
        name,
        declare(prefix, {{"input_layernorm", {width}, constant(1)}}),
        declare(prefix, {{"self_attn.q_proj", {queries, width}, usual},
                         {"self_attn.k_proj", {keys, width}, usual},
                         {"self_attn.v_proj", {keys, width}, usual}}),
        declare(prefix, {{"self_attn.o_proj", {width, queries}, by_depth}}),
        declare(prefix, {{"post_attention_layernorm", {width}, constant(1)}}),
        declare(prefix, {{"mlp.gate_proj", {sizes.inner_width, width}, usual},
                         {"mlp.up_proj", {sizes.inner_width, width}, by_depth}}),
        declare(prefix, {{"mlp.down_proj", {width, sizes.inner_width}, by_depth}}),
    });
  }
  final_norm_ = &declare("model.", {{"norm", {width}, constant(1)}});
  head_ = embedding_;
  if (!sizes.tied) head_ = &declare("", {{"lm_head", {sizes.vocabulary, width}, head}});
}

Tensor Network::turns(int64_t positions) const {
  constexpr double original_context = 8192;
  const Tensor plain = at::pow(sizes_.rope_base,
                               at::arange(0, sizes_.head_size, 2, at::kDouble) / -sizes_.head_size);
  // Waves that fit the original context four times stay; those that never fit are slowed in full.
  const Tensor kept = ((plain * (original_context / (2 * std::numbers::pi)) - 1) / 3).clamp(0, 1);
  const Tensor frequencies = plain * (kept + (1 - kept) / sizes_.rope_factor);
  const Tensor angles = at::arange(positions, at::kDouble).outer(frequencies);
  return at::stack({angles.cos(), angles.sin()}).to(at::kFloat);
}

Tensor Network::normalize(const char* name, ops::Residual& hidden, const Parameter& gain) const {
  const Scope scope(name);
  return ops::rms_norm(hidden, gain.tensor, sizes_.norm_epsilon);
}

Tensor Network::attention(int64_t index, const Tensor& input, const Attend& attend) const {
  const Scope scope("self_attn");
  const Tensor packed = project("qkv_proj", input, layers_[index].query_key_value);
  const Tensor mixed = [&] {
    const Scope inner("attention");
    return attend(index, packed.unflatten(2, {-1, sizes_.head_size}));
  }();
  return project("o_proj", mixed, layers_[index].attention_output);
}

Tensor Network::logits(const Tensor& tokens, const Tensor& turns) const {
  return logits(tokens, [&](int64_t, const Tensor& packed) {
    return ops::attention(packed, turns, sizes_.query_heads, /*is_causal=*/true);
  });
}

Tensor Network::logits(const Tensor& tokens, const Attend& attend) const {
  Tensor normalized;
  {
    const Scope model("model");
    ops::Residual hidden;
    {
      const Scope scope("embed_tokens");
      hidden.stream = ops::embedding(embedding_->tensor, tokens);
    }
    for (int64_t index = 0; index < sizes_.layers; ++index) {
      const Layer& layer = layers_[index];
      const Scope scope(layer.name);
      normalized = normalize("input_layernorm", hidden, layer.attention_norm);
      hidden.branch = attention(index, normalized, attend);
      normalized = normalize("post_attention_layernorm", hidden, layer.mlp_norm);
      hidden.branch = gated_mlp(normalized, layer.gate_up, layer.down);
    }
    normalized = normalize("norm", hidden, *final_norm_);
  }
  const Scope scope("lm_head");
  // A tied weight has two uses, which ops::linear does not allow.
  return sizes_.tied ? at::linear(normalized, head_->tensor)
                     : ops::linear(normalized, head_->tensor);
}

}  // namespace reprise::models::llama3
