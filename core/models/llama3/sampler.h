#pragma once

#include "models/llama3/network.h"
#include "models/recipe.h"

namespace reprise::models::llama3 {

/// Generates token by token. Its cache and its position are tensors of a fixed shape on the device,
/// so that every token is the same work.
class Sampler {
 public:
  struct Options {
    int64_t length = 0;
    int64_t context = 0;  ///< How far back a token looks.
    int64_t choices = 0;  ///< Only the first tokens of the vocabulary are drawn.
    double temperature = 0.8;
    uint64_t seed = 0;
  };

  Sampler(const Network& network, Options options, const at::TensorOptions& like_weights);
  /// `length` tokens that follow `first`.
  std::vector<int64_t> continue_from(int64_t first, const Repeat& repeat);

 private:
  void draw_next(const at::Tensor& noise);
  at::Tensor attend(int64_t layer, const ops::Heads& heads, const at::Tensor& is_current,
                    const at::Tensor& mask);

  const Network& network_;
  Options options_;
  at::Tensor turns_, slots_, position_, tokens_;
  at::Tensor cache_;  ///< [layer, key or value, head, position, head size]
};

}  // namespace reprise::models::llama3
