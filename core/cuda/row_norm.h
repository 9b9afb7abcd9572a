#pragma once

#include "cuda/kernels.h"

namespace reprise::cuda {

inline constexpr int64_t widest_norm = 4096;

/// Rows are multiples of 8 wide. `branch`, `scale`, `gain` and `bias` may be missing.
struct RowNorm {
  Array stream, branch, scale, gain, bias;
  Array sum;          ///< Is `stream` where there is no branch.
  float* statistics;  ///< The mean and the inverse deviation of each row.
  int64_t rows;
  int32_t width;
  float epsilon;
  bool is_centered;
};

/// Any may be missing.
struct RowNormGradients {
  Array of_sum, of_output;
  Array of_stream, of_branch;
  /// For each block, rows of partial sums: of the gain, of the bias and of the scale.
  float* of_weights;
  int32_t weight_rows;
};

void launch_row_norm(const RowNorm& norm, Array output);
int64_t row_norm_backward_blocks(const RowNorm& norm);
void launch_row_norm_backward(const RowNorm& norm, const RowNormGradients& gradients);

}  // namespace reprise::cuda
