#pragma once

#include <cstdint>

#include "cuda/runtime.h"
#include "ops/assignment_layout.h"
#include "ops/compose_layout.h"
#include "ops/deformable_layout.h"

namespace reprise::cuda {

enum class Type : int32_t { fp32, bf16, fp16 };

/// Either side may be pinned host memory.
void launch_copy_words(const void* source, void* target, int64_t count);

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

void launch_add_gradients(const GradientList& list, float* flat, ops::ParameterRow* rows);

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
void launch_update(const UpdateArguments& arguments);

void launch_compose(Type type, const uint8_t* images, int64_t stored_side,
                    const ops::Composition* plans, int64_t count, int64_t side, void* output);

void launch_assign(const ops::Assignments& problems);

void launch_deformable(Type type, const ops::Deformable& inputs, void* output);
void launch_deformable_backward(Type type, const ops::Deformable& inputs,
                                const ops::DeformableGradients& gradients);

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
void launch_rotate(Type type, const RotateArguments& arguments);

/// `input` has rows of twice `width`.
void launch_swiglu(Type type, const void* input, void* output, int64_t rows, int64_t width);
void launch_swiglu_backward(Type type, const void* gradient, const void* input, void* output,
                            int64_t rows, int64_t width);

struct Logits {
  Type type;
  const void* values;
  const int32_t* labels;
  int64_t rows, width;
};
void launch_cross_entropy(const Logits& logits, float* losses, float* log_sums);
void launch_cross_entropy_backward(const Logits& logits, const float* gradient,
                                   int64_t gradient_stride, const float* log_sums, void* output);

}  // namespace reprise::cuda
