// Registers the kernels as the GPU forms of the operations in core/ops.

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include "cuda/binding.h"
#include "ops/assignment.h"
#include "ops/deformable.h"
#include "ops/optimizer.h"

namespace reprise::cuda {
namespace {

using at::Tensor;

void add_gradients(const Tensor& flat, const Tensor& rows, at::TensorList gradients,
                   at::IntArrayRef offsets, at::IntArrayRef row_indices) {
  GradientList list;
  for (size_t index = 0; index < gradients.size(); ++index) {
    const Tensor& gradient = gradients[index];
    list.items[list.count++] = {gradient.const_data_ptr(),
                                gradient.numel(),
                                offsets[index],
                                static_cast<int32_t>(row_indices[index]),
                                list.blocks,
                                type_of(gradient)};
    list.blocks += 1 + (gradient.numel() - 1) / GradientList::values_per_block;
    if (list.count < GradientList::capacity && index + 1 < gradients.size()) continue;
    launch_add_gradients(list, flat.data_ptr<float>(), ops::structs_in<ops::ParameterRow>(rows));
    list.count = list.blocks = 0;
  }
}

void update(const Tensor& values, const Tensor& gradients, const Tensor& first,
            const Tensor& second, const Tensor& ema, const Tensor& rows, const Tensor& control,
            const Tensor& scratch, const Tensor& owners, const Tensor& hyper, int64_t rule) {
  launch_update({static_cast<ops::Rule>(rule),
                 ops::flat_buffers(values, gradients, first, second, ema, owners),
                 ops::structs_in<ops::ParameterRow>(rows), rows.size(0),
                 ops::structs_in<ops::Control>(control), ops::structs_in<ops::Hyper>(hyper),
                 scratch.data_ptr<float>(), static_cast<int>(scratch.numel())});
}

Tensor compose(const Tensor& images, const Tensor& plans, at::ScalarType type, int64_t side) {
  const Tensor output = at::empty({plans.size(0), side, side, 3}, plans.options().dtype(type));
  launch_compose(type_of(output), images.const_data_ptr<uint8_t>(), images.size(1),
                 ops::structs_in<ops::Composition>(plans), plans.size(0), side, output.data_ptr());
  return output.permute({0, 3, 1, 2});
}

void assign(const Tensor& costs, const Tensor& counts, const Tensor& chosen) {
  launch_assign(ops::assignments_in(costs, counts, chosen));
}

void deformable(const Tensor& values, const Tensor& reads, const Tensor& boxes,
                const Tensor& output) {
  launch_deformable(type_of(values), ops::deformable_in(values, reads, boxes), output.data_ptr());
}

void deformable_backward(const Tensor& values, const Tensor& reads, const Tensor& boxes,
                         const Tensor& gradient, const Tensor& largest, const Tensor& of_values,
                         const Tensor& of_reads, const Tensor& of_boxes) {
  launch_deformable_backward(
      type_of(values), ops::deformable_in(values, reads, boxes),
      ops::deformable_gradients_in(gradient, largest, of_values, of_reads, of_boxes));
}

Tensor rotate(const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& turns,
              bool backwards) {
  std::array parts = {queries, keys, values};
  for (Tensor& part : parts) part = part.stride(3) == 1 ? part : part.contiguous();
  const auto heads_of = [](const Tensor& part) {
    return RotateArguments::Heads{part.const_data_ptr(), part.stride(0), part.stride(1),
                                  part.stride(2), static_cast<int32_t>(part.size(2))};
  };
  const int64_t heads = queries.size(2) + keys.size(2) + values.size(2);
  Tensor output = at::empty({keys.size(0), keys.size(1), heads, keys.size(3)}, keys.options());
  TORCH_CHECK(turns.sizes() == at::IntArrayRef({2, keys.size(1), keys.size(3) / 2}));
  launch_rotate(type_of(output),
                {heads_of(parts[0]), heads_of(parts[1]), heads_of(parts[2]),
                 turns.const_data_ptr<float>(), output.data_ptr(), keys.size(0), keys.size(1),
                 static_cast<int32_t>(keys.size(3)), backwards ? -1.0F : 1.0F});
  return output;
}

Tensor swiglu(const Tensor& input) {
  std::vector<int64_t> shape = input.sizes().vec();
  const int64_t width = shape.back() /= 2;
  Tensor output = at::empty(shape, input.options());
  launch_swiglu(type_of(input), input.const_data_ptr(), output.data_ptr(), output.numel() / width,
                width);
  return output;
}

Tensor swiglu_backward(const Tensor& gradient, const Tensor& input) {
  Tensor output = at::empty_like(input);
  const int64_t width = gradient.size(-1);
  launch_swiglu_backward(type_of(input), gradient.const_data_ptr(), input.const_data_ptr(),
                         output.data_ptr(), gradient.numel() / width, width);
  return output;
}

Logits logits_of(const Tensor& logits, const Tensor& labels) {
  return {type_of(logits), logits.const_data_ptr(), labels.const_data_ptr<int32_t>(),
          logits.size(0), logits.size(1)};
}

std::tuple<Tensor, Tensor> cross_entropy(const Tensor& logits, const Tensor& labels) {
  const Tensor losses = at::empty({logits.size(0)}, logits.options().dtype(at::kFloat));
  const Tensor log_sums = at::empty_like(losses);
  launch_cross_entropy(logits_of(logits, labels), losses.data_ptr<float>(),
                       log_sums.data_ptr<float>());
  return {losses, log_sums};
}

Tensor cross_entropy_backward(const Tensor& gradient, const Tensor& logits, const Tensor& labels,
                              const Tensor& log_sums) {
  Tensor output = at::empty_like(logits);
  launch_cross_entropy_backward(logits_of(logits, labels), gradient.const_data_ptr<float>(),
                                gradient.stride(0), log_sums.const_data_ptr<float>(),
                                output.data_ptr());
  return output;
}

}  // namespace

TORCH_LIBRARY_IMPL(reprise, CUDA, library) {
  library.impl("add_gradients", add_gradients);
  library.impl("update", update);
  library.impl("compose", compose);
  library.impl("assign", assign);
  library.impl("deformable", deformable);
  library.impl("deformable_backward", deformable_backward);
  library.impl("rotate", rotate);
  library.impl("swiglu", swiglu);
  library.impl("swiglu_backward", swiglu_backward);
  library.impl("cross_entropy", cross_entropy);
  library.impl("cross_entropy_backward", cross_entropy_backward);
}

}  // namespace reprise::cuda
