#pragma once

#include "models/llama3/architecture.h"
#include "models/parameter.h"
#include "ops/transformer.h"

namespace reprise::models::llama3 {

/// Llama3 with Hugging Face's weight names and RoPE pairing.
class Network {
 public:
  /// Returns [batch, heads, tokens, head size] for one layer.
  using Attend = std::function<at::Tensor(int64_t layer, const ops::Heads& heads)>;

  /// Declares the weights and allocates nothing.
  Network(const Architecture& sizes, Parameters& parameters);

  const Architecture& sizes() const { return sizes_; }
  /// RoPE's cosines and sines for the first positions, on the host.
  at::Tensor turns(int64_t positions) const;

  /// From [batch, tokens] to [batch, tokens, vocabulary], with causal attention.
  at::Tensor logits(const at::Tensor& tokens, const at::Tensor& turns) const;
  at::Tensor logits(const at::Tensor& tokens, const at::Tensor& turns, const Attend& attend) const;

 private:
  struct Layer {
    std::string name;
    const Parameter &attention_norm, &query_key_value, &attention_output;
    const Parameter &mlp_norm, &gate_up, &down;
  };

  at::Tensor normalize(const char* name, const at::Tensor& input, const Parameter& gain) const;
  at::Tensor attention(int64_t index, const at::Tensor& input, const at::Tensor& turns,
                       const Attend& attend) const;

  Architecture sizes_;
  const Parameter* embedding_;
  std::vector<Layer> layers_;
  const Parameter* final_norm_;
  const Parameter* head_;
};

}  // namespace reprise::models::llama3
