#pragma once

#include "models/llama3/architecture.h"
#include "models/parameter.h"
#include "ops/transformer.h"

namespace reprise::models::llama3 {

/// Llama3 with Hugging Face's weight names and RoPE pairing.
class Network {
 public:
  /// Takes and returns for one layer what `ops::attention` does.
  using Attend = std::function<at::Tensor(int64_t layer, const at::Tensor& packed)>;

  /// Declares the weights and allocates nothing.
  Network(const Architecture& sizes, Parameters& parameters);

  const Architecture& sizes() const { return sizes_; }
  /// RoPE's cosines and sines for the first positions, on the host.
  at::Tensor turns(int64_t positions) const;

  /// From [batch, tokens] to [batch, tokens, vocabulary], with causal attention.
  at::Tensor logits(const at::Tensor& tokens, const at::Tensor& turns) const;
  at::Tensor logits(const at::Tensor& tokens, const Attend& attend) const;

 private:
  struct Layer {
    std::string name;
    const Parameter &attention_norm, &query_key_value, &attention_output;
    const Parameter &mlp_norm, &gate_up, &down;
  };

  at::Tensor normalize(const char* name, ops::Residual& hidden, const Parameter& gain) const;
  at::Tensor attention(int64_t index, const at::Tensor& input, const Attend& attend) const;

  Architecture sizes_;
  const Parameter* embedding_;
  std::vector<Layer> layers_;
  const Parameter* final_norm_;
  const Parameter* head_;
};

}  // namespace reprise::models::llama3
