#pragma once

#include "cuda/binding.h"

namespace reprise::cuda {

/// Contiguous, fit for loads of 16 bytes, and unknown to autograd. It stays undefined if it is.
inline at::Tensor aligned(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  const bool suits =
      tensor.is_contiguous() && reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % 16 == 0;
  return suits ? tensor.variable_data() : tensor.detach().clone(at::MemoryFormat::Contiguous);
}

inline void* address_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr() : nullptr;
}

inline Array array_of(const at::Tensor& tensor) { return {tensor.data_ptr(), type_of(tensor)}; }

inline at::TensorOptions floats_like(const at::Tensor& tensor) {
  return tensor.options().dtype(at::kFloat);
}

/// Whether autograd only hands their gradients on, so that those may come late.
inline bool are_leaves(const Tensors& weights) {
  return std::ranges::all_of(
      weights, [](const at::Tensor& weight) { return !weight.defined() || weight.is_leaf(); });
}

}  // namespace reprise::cuda
