#include "ops/optimizer.h"

#include <ATen/Parallel.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <torch/library.h>

#include "ops/dispatch.h"

namespace reprise::ops {
namespace {

void add_gradients_on_cpu(const at::Tensor& flat, const at::Tensor& rows, at::TensorList gradients,
                          at::IntArrayRef offsets, at::IntArrayRef row_indices) {
  for (size_t index = 0; index < gradients.size(); ++index) {
    flat.narrow(0, offsets[index], gradients[index].numel()).add_(gradients[index].view(-1));
    structs_in<ParameterRow>(rows)[row_indices[index]].has_gradient = 1;
  }
}

void update_on_cpu(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& first,
                   const at::Tensor& second, const at::Tensor& ema, const at::Tensor& working,
                   const at::Tensor& rows, const at::Tensor& control, const at::Tensor& /*scratch*/,
                   const at::Tensor& owners, const at::Tensor& hyper, int64_t rule,
                   at::TensorList fresh, at::IntArrayRef offsets, at::IntArrayRef row_indices) {
  add_gradients_on_cpu(gradients, rows, fresh, offsets, row_indices);
  Control& state = *structs_in<Control>(control);
  const Hyper settings = *structs_in<Hyper>(hyper);
  // Block by block, since one long sum of floats loses digits.
  const at::Tensor block_norms =
      at::linalg_vector_norm(gradients.view({-1, block_size}), 2, at::IntArrayRef({1}));
  decide_step(state, settings, at::linalg_vector_norm(block_norms.to(at::kDouble)).item<double>());
  auto* const table = structs_in<ParameterRow>(rows);
  for (int64_t row = 0; row < rows.size(0); ++row) {
    prepare_row(table[row], settings);
    decide_row(table[row], state);
  }
  const FlatBuffers flat = flat_buffers(values, gradients, first, second, ema, owners);
  at::parallel_for(0, flat.blocks, 64, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      float* const sums = flat.gradients + block * block_size;
      update_values<block_size>(static_cast<Rule>(rule), flat, block * block_size,
                                table[flat.owners[block]], state, settings,
                                [sums] { return sums; });
      std::fill_n(sums, block_size, 0);
    }
  });
  working.copy_(values.slice(0, 0, working.numel()));
}

}  // namespace

FlatBuffers flat_buffers(const at::Tensor& values, const at::Tensor& gradients,
                         const at::Tensor& first, const at::Tensor& second, const at::Tensor& ema,
                         const at::Tensor& owners) {
  const auto floats = [](const at::Tensor& buffer) {
    return buffer.numel() == 0 ? nullptr : buffer.data_ptr<float>();
  };
  return {floats(values), floats(gradients),          floats(first), floats(second),
          floats(ema),    owners.data_ptr<int32_t>(), owners.numel()};
}

void add_gradients(const at::Tensor& flat, const at::Tensor& rows, at::TensorList gradients,
                   at::IntArrayRef offsets, at::IntArrayRef row_indices) {
  static const auto operation = find_operation<decltype(add_gradients)>("reprise::add_gradients");
  operation.call(flat, rows, gradients, offsets, row_indices);
}

void update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& first,
            const at::Tensor& second, const at::Tensor& ema, const at::Tensor& working,
            const at::Tensor& rows, const at::Tensor& control, const at::Tensor& scratch,
            const at::Tensor& owners, const at::Tensor& hyper, int64_t rule, at::TensorList fresh,
            at::IntArrayRef offsets, at::IntArrayRef row_indices) {
  static const auto operation = find_operation<decltype(update)>("reprise::update");
  operation.call(values, gradients, first, second, ema, working, rows, control, scratch, owners,
                 hyper, rule, fresh, offsets, row_indices);
}

TORCH_LIBRARY_FRAGMENT(reprise, library) {
  library.def(
      "add_gradients(Tensor(a!) flat, Tensor(b!) rows, Tensor[] gradients, int[] offsets, "
      "int[] row_indices) -> ()",
      torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(add_gradients_on_cpu)));
  library.def(
      "update(Tensor(a!) values, Tensor(b!) gradients, Tensor(c!) first, Tensor(d!) second, "
      "Tensor(e!) ema, Tensor(f!) working, Tensor(g!) rows, Tensor(h!) control, "
      "Tensor(i!) scratch, Tensor owners, Tensor hyper, int rule, Tensor[] fresh, int[] offsets, "
      "int[] row_indices) -> ()",
      torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(update_on_cpu)));
}

}  // namespace reprise::ops
