#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "ops/assignment_layout.h"
#include "ops/compose_layout.h"
#include "ops/deformable_layout.h"

/// Kernels take pointers, so that nvcc never has to read LibTorch's headers.
namespace reprise::cuda {

enum class Type : int32_t { fp32, bf16, fp16 };

/// Either side may be pinned host memory.
void launch_copy_words(const void* source, void* target, int64_t count, cudaStream_t stream);

/// As many gradients as fit a kernel's arguments.
struct GradientList {
  static constexpr int capacity = 96;
  static constexpr int64_t values_per_block = 4096;

  struct Item {
    const void* values;
    int64_t size, offset;
    int32_t row, first_block;
    Type type;
  };
  Item items[capacity];
  int32_t count = 0;
  int32_t blocks = 0;
};

void launch_add_gradients(const GradientList& list, float* flat, ops::ParameterRow* rows,
                          cudaStream_t stream);

struct UpdateArguments {
  ops::Rule rule;
  ops::FlatBuffers flat;
  ops::ParameterRow* rows;
  int64_t row_count;
  ops::Control* control;
  const ops::Hyper* hyper;
  float* partial_sums;
  int partial_count;
};
void launch_update(const UpdateArguments& arguments, cudaStream_t stream);

void launch_compose(Type type, const uint8_t* images, int64_t stored_side,
                    const ops::Composition* plans, int64_t count, int64_t side, void* output,
                    cudaStream_t stream);

void launch_assign(const ops::Assignments& problems, cudaStream_t stream);

void launch_deformable(Type type, const ops::Deformable& inputs, void* output, cudaStream_t stream);
void launch_deformable_backward(Type type, const ops::Deformable& inputs,
                                const ops::DeformableGradients& gradients, cudaStream_t stream);

struct RotateArguments {
  struct Heads {
    const void* values;
    int64_t batch_stride, token_stride, head_stride;
    int32_t count;
  };
  Heads queries, keys, values;
  const float* turns;
  void* output;
  int64_t batch, tokens;
  int32_t head_size;
  float direction;
};
void launch_rotate(Type type, const RotateArguments& arguments, cudaStream_t stream);

/// `input` has rows of twice `width`.
void launch_swiglu(Type type, const void* input, void* output, int64_t rows, int64_t width,
                   cudaStream_t stream);
void launch_swiglu_backward(Type type, const void* gradient, const void* input, void* output,
                            int64_t rows, int64_t width, cudaStream_t stream);

struct Logits {
  Type type;
  const void* values;
  const int32_t* labels;
  int64_t rows, width;
};
void launch_cross_entropy(const Logits& logits, float* losses, float* log_sums,
                          cudaStream_t stream);
void launch_cross_entropy_backward(const Logits& logits, const float* gradient,
                                   int64_t gradient_stride, const float* log_sums, void* output,
                                   cudaStream_t stream);

}  // namespace reprise::cuda
