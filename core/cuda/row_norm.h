#pragma once

#include "cuda/kernels.h"

namespace reprise::cuda {

inline constexpr int64_t widest_norm = 4096;

/// Rows are multiples of 8 wide. The branch and the weights may be null, but the branch's type is
/// always set. A centred norm has weights in fp32, and its stream and its output are in fp32 or in
/// the branch's type. Another has one type throughout, and neither scale nor bias.
struct RowNorm {
  Array stream, branch;
  const void *gain, *bias, *scale;
  Type output_type;
  void* sum;          ///< Is the stream where there is no branch.
  float* statistics;  ///< The mean and the inverse deviation of each row.
  int64_t rows;
  int32_t width;
  float epsilon;
  bool is_centered;
};

/// Any may be null.
struct RowNormGradients {
  const void *of_sum, *of_output;
  void *of_stream, *of_branch;
  /// For each block, rows of partial sums: of the gain, of the bias and of the scale.
  float* of_weights;
  int32_t weight_rows;
};

void launch_row_norm(const RowNorm& norm, void* output);
int64_t row_norm_backward_blocks(const RowNorm& norm);
void launch_row_norm_backward(const RowNorm& norm, const RowNormGradients& gradients);

}  // namespace reprise::cuda
