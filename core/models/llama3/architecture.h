#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace reprise::models::llama3 {

struct Architecture {
  /// From sizes under the names of Hugging Face's config. Throws InputError.
  explicit Architecture(const std::map<std::string, double>& sizes);

  int64_t width, layers, query_heads, key_heads, head_size, inner_width, vocabulary;
  bool tied;
  double rope_base, rope_factor, norm_epsilon;
};

}  // namespace reprise::models::llama3
