#pragma once

#include "cuda/kernels.h"

namespace reprise::cuda {

/// The addresses of several problems of one shape.
struct Batch {
  static constexpr int capacity = 32;

  void* left[capacity];
  void* right[capacity];
  void* results[capacity];
  int32_t count = 0;
};

/// Cuts the rows of each left side into `parts`, and writes their sums as the rows of its result.
void launch_sum_rows(const Batch& batch, Type type, int64_t rows, int64_t width, Type result_type,
                     int64_t parts);

/// cuBLAS wants the addresses on the device.
void launch_place_batch(const Batch& batch, Batch* target);

}  // namespace reprise::cuda
