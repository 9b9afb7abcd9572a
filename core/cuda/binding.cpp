#include "cuda/binding.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>

namespace reprise::cuda {
namespace {

class FusedBackward final : public torch::autograd::Node {
 public:
  FusedBackward(const char* name, Backward backward)
      : name_(name), backward_(std::move(backward)) {}

  std::string name() const override { return name_; }
  void release_variables() override { backward_ = nullptr; }

 private:
  Tensors apply(Tensors&& gradients) override {
    TORCH_CHECK(backward_, name_, " has already run");
    std::vector<bool> wanted(num_outputs());
    for (size_t input = 0; input < wanted.size(); ++input)
      wanted[input] = task_should_compute_output(input);
    if (std::ranges::none_of(gradients, &at::Tensor::defined)) return Tensors(wanted.size());
    return backward_(gradients, wanted);
  }

  const char* name_;
  Backward backward_;
};

}  // namespace

Type type_of(const at::Tensor& tensor) {
  TORCH_CHECK(has_kernels(tensor), "no kernel for ", tensor.scalar_type());
  if (tensor.scalar_type() == at::kFloat) return Type::fp32;
  return tensor.scalar_type() == at::kHalf ? Type::fp16 : Type::bf16;
}

void attach_backward(const char* name, const Tensors& inputs, const Tensors& outputs,
                     Backward backward) {
  if (!torch::autograd::compute_requires_grad(at::TensorList(inputs))) return;
  const std::shared_ptr<FusedBackward> node(new FusedBackward(name, std::move(backward)),
                                            torch::autograd::deleteNode);
  node->set_next_edges(torch::autograd::collect_next_edges(at::TensorList(inputs)));
  torch::autograd::set_history(outputs, node);
}

}  // namespace reprise::cuda
