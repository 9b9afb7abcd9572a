#include "ops/deformable.h"

#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "ops/dispatch.h"

namespace reprise::ops {
namespace {

/// Calls `work` with a value of the tensor's type and each item. Items that read the same values
/// stay on one thread.
template <typename Work>
void for_each_item(const at::Tensor& values, const Deformable& inputs, Work work) {
  const auto run = [&](auto scalar) {
    at::parallel_for(0, values.size(0) * inputs.heads, 1, [&](int64_t begin, int64_t end) {
      for (int64_t map = begin; map < end; ++map) {
        const int64_t first = map / inputs.heads * inputs.queries;
        for (int64_t query = first; query < first + inputs.queries; ++query)
          work(scalar, query * inputs.heads + map % inputs.heads);
      }
    });
  };
  if (values.scalar_type() == at::kBFloat16) return run(at::BFloat16{});
  if (values.scalar_type() == at::kHalf) return run(at::Half{});
  TORCH_CHECK(values.scalar_type() == at::kFloat, "no kernel for ", values.scalar_type());
  run(float{});
}

void deformable_on_cpu(const at::Tensor& values, const at::Tensor& reads, const at::Tensor& boxes,
                       const at::Tensor& output) {
  const Deformable inputs = deformable_in(values, reads, boxes);
  for_each_item(values, inputs, [&, result = output.data_ptr()](auto scalar, int64_t item) {
    attend<decltype(scalar)>(inputs, item, result);
  });
}

void deformable_backward_on_cpu(const at::Tensor& values, const at::Tensor& reads,
                                const at::Tensor& boxes, const at::Tensor& gradient,
                                const at::Tensor& largest, const at::Tensor& of_values,
                                const at::Tensor& of_reads, const at::Tensor& of_boxes) {
  const Deformable inputs = deformable_in(values, reads, boxes);
  const DeformableGradients gradients =
      deformable_gradients_in(gradient, largest, of_values, of_reads, of_boxes);
  for_each_item(values, inputs, [&](auto scalar, int64_t item) {
    differentiate_glance<decltype(scalar)>(inputs, item, gradients);
    spread_gradient<decltype(scalar), deformable_channels>(
        inputs, item * deformable_channels, gradients,
        [](uint64_t* sum, uint64_t amount) { *sum += amount; });
  });
}

/// As HeadChannels needs it.
at::Tensor aligned(const at::Tensor& tensor) {
  const bool is_fit = tensor.is_contiguous() && tensor.storage_offset() % deformable_channels == 0;
  return is_fit ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

struct DeformableAttention : torch::autograd::Function<DeformableAttention> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& values,
                            const at::Tensor& reads, const at::Tensor& boxes) {
    context->save_for_backward({values, reads, boxes});
    at::Tensor output = values.new_empty({boxes.size(0), boxes.size(1), values.size(3)});
    dispatched<deformable_on_cpu>("reprise::deformable", values, reads, boxes, output);
    return output;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& outer) {
    const torch::autograd::variable_list saved = context->get_saved_variables();
    const auto& [values, reads, boxes] = std::tie(saved[0], saved[1], saved[2]);
    const at::Tensor gradient = aligned(outer[0]);
    const at::Tensor largest = at::linalg_vector_norm(gradient, HUGE_VAL).to(at::kFloat);
    const at::Tensor of_values = values.new_zeros(values.sizes(), at::kLong);
    const at::Tensor of_reads = reads.new_empty(reads.sizes());
    const at::Tensor of_boxes =
        boxes.new_empty({boxes.size(0), boxes.size(1), values.size(3) / deformable_channels, 4});
    dispatched<deformable_backward_on_cpu>("reprise::deformable_backward", values, reads, boxes,
                                           gradient, largest, of_values, of_reads, of_boxes);
    // A gradient that is not finite comes through `largest`.
    return {(of_values * (largest / fixed_point_one)).to(values.scalar_type()), of_reads,
            of_boxes.sum(2)};
  }
};

}  // namespace

Deformable deformable_in(const at::Tensor& values, const at::Tensor& reads,
                         const at::Tensor& boxes) {
  const auto heads = static_cast<int>(values.size(3) / deformable_channels);
  return {values.const_data_ptr(),         reads.const_data_ptr(),
          boxes.const_data_ptr<float>(),   boxes.size(0) * boxes.size(1) * heads,
          static_cast<int>(boxes.size(1)), heads,
          static_cast<int>(values.size(1))};
}

DeformableGradients deformable_gradients_in(const at::Tensor& gradient, const at::Tensor& largest,
                                            const at::Tensor& of_values, const at::Tensor& of_reads,
                                            const at::Tensor& of_boxes) {
  return {gradient.const_data_ptr(), largest.const_data_ptr<float>(),
          static_cast<uint64_t*>(of_values.data_ptr()), of_reads.data_ptr(),
          of_boxes.data_ptr<float>()};
}

at::Tensor deformable_attention(const at::Tensor& values, const at::Tensor& reads,
                                const at::Tensor& boxes) {
  const int64_t heads = values.size(3) / deformable_channels;
  const int64_t batch = values.size(0);
  const int64_t queries = boxes.size(1);
  TORCH_CHECK(
      values.sizes().equals({batch, values.size(1), values.size(1), heads * deformable_channels}) &&
          reads.sizes().equals({batch, queries, heads * deformable_points * 3}) &&
          boxes.sizes().equals({batch, queries, 4}) && reads.dtype() == values.dtype(),
      "the tensors of a deformable attention do not fit each other");
  return DeformableAttention::apply(aligned(values), reads.contiguous(), boxes.contiguous());
}

TORCH_LIBRARY_FRAGMENT(reprise, library) {
  library.def("deformable(Tensor values, Tensor reads, Tensor boxes, Tensor(a!) output) -> ()",
              torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(deformable_on_cpu)));
  library.def(
      "deformable_backward(Tensor values, Tensor reads, Tensor boxes, Tensor gradient, "
      "Tensor largest, Tensor(a!) of_values, Tensor(b!) of_reads, Tensor(c!) of_boxes) -> ()",
      torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(deformable_backward_on_cpu)));
}

}  // namespace reprise::ops
