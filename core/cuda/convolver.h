#pragma once

#include "cuda/map_tensors.h"

namespace reprise::cuda {

/// One convolution, forward and backward. Narrow layers in 16-bit types run in our kernels, and all
/// others in cuDNN. A second weight is 1×1.
class Convolver {
 public:
  Convolver(at::TensorList inputs, at::TensorList weights, int64_t stride, int64_t groups);

  Extent output_extent() const { return call_.to; }
  /// Whether `forward` adds its results and their squares to the sums that it is given.
  bool adds_sums() const { return is_ours_; }
  /// A map for each weight.
  Tensors forward(ChannelSums* sums) const;
  /// Takes the gradients of those maps, joined. Returns the inputs' and then the weights'.
  Tensors backward(const at::Tensor& gradient, const std::vector<bool>& wanted) const;

 private:
  struct Gradients {
    at::Tensor input;
    Tensors weights;
  };

  void run_for_weights(const Tensors& used, const std::function<void()>& work) const;
  Gradients stock_backward(const at::Tensor& gradient, bool of_input, bool of_weights) const;
  Gradients own_backward(const at::Tensor& gradient, bool of_input, bool of_weights) const;

  Tensors inputs_, weights_;
  std::vector<int64_t> input_widths_, output_widths_;
  int64_t group_width_;
  bool is_narrow_, is_ours_, are_leaves_;
  Convolution call_{};
};

}  // namespace reprise::cuda
