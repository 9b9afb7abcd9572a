#include "models/llama3/architecture.h"

#include <cmath>

#include "base/error.h"

namespace reprise::models::llama3 {

Architecture::Architecture(const std::map<std::string, double>& sizes) {
  const auto positive = [&](const std::string& name) {
    if (sizes.at(name) <= 0) throw InputError("architecture.{}: must be above 0", name);
    return sizes.at(name);
  };
  const auto whole = [&](const std::string& name, int64_t most) {
    const double size = positive(name);
    if (size != std::floor(size) || size > static_cast<double>(most)) {
      throw InputError("architecture.{}: {} is not a whole number up to {}", name, size, most);
    }
    return static_cast<int64_t>(size);
  };
  width = whole("hidden_size", 1 << 16);
  layers = whole("num_hidden_layers", 1024);
  query_heads = whole("num_attention_heads", 1024);
  key_heads =
      sizes.at("num_key_value_heads") == 0 ? query_heads : whole("num_key_value_heads", 1024);
  head_size = sizes.at("head_dim") == 0 ? width / query_heads : whole("head_dim", 1024);
  inner_width = whole("intermediate_size", 1 << 18);
  vocabulary = whole("vocab_size", 1 << 20);
  tied = sizes.at("tie_word_embeddings") != 0;
  rope_base = positive("rope_theta");
  rope_factor = positive("rope_scaling_factor");
  norm_epsilon = positive("rms_norm_eps");

  if (sizes.at("head_dim") == 0 && width % query_heads != 0) {
    throw InputError("architecture: hidden_size {} is no multiple of num_attention_heads {}", width,
                     query_heads);
  }
  if (query_heads % key_heads != 0) {
    throw InputError(
        "architecture: num_attention_heads {} is no multiple of num_key_value_heads {}",
        query_heads, key_heads);
  }
  if (head_size % 2 != 0) {
    throw InputError("architecture: heads have {} channels, and RoPE needs an even number",
                     head_size);
  }
}

}  // namespace reprise::models::llama3
