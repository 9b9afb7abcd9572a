#pragma once

#include <ATen/core/Tensor.h>

namespace reprise::models::rfdetr {

inline constexpr int64_t all_groups = 13;
inline constexpr int64_t group_queries = 300;

/// What decoder layers or the proposals say, in fp32.
struct Guesses {
  at::Tensor logits;  ///< [outputs, batch, groups, queries, classes + 1]
  at::Tensor boxes;   ///< [outputs, batch, groups, queries, 4]: centre and size, in image sides
};

}  // namespace reprise::models::rfdetr
