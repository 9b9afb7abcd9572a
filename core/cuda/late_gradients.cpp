#include "cuda/late_gradients.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/Exceptions.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>
#include <torch/csrc/autograd/engine.h>

#include "cuda/arrays.h"
#include "cuda/aside.h"
#include "cuda/batches.h"
#include "profile/scope.h"

namespace reprise::cuda {
namespace {

/// Weight gradients of one shape.
class GradientGroup {
 public:
  GradientGroup(at::Tensor outer, at::Tensor input, at::Tensor result)
      : outer_(std::move(outer)), input_(std::move(input)), result_(std::move(result)) {
    note(outer_, input_, result_);
  }

  /// Takes in `other`, which is a single one, if it fits.
  bool absorb(const GradientGroup& other) {
    const bool fits =
        batch_.count < Batch::capacity && other.outer_.sizes() == outer_.sizes() &&
        other.result_.sizes() == result_.sizes() && other.input_.defined() == input_.defined() &&
        other.outer_.dtype() == outer_.dtype() && other.result_.dtype() == result_.dtype();
    if (!fits) return false;
    note(other.outer_, other.input_, other.result_);
    modules_ = profile::pattern_of(modules_, other.modules_);
    return true;
  }

  const std::string& modules() const { return modules_; }

  void make(bool goes_aside) {
    if (input_.defined() && batch_.count > 1) {
      scratch_ = at::empty({sizeof(Batch)}, outer_.options().dtype(at::kByte));
    } else if (!input_.defined() && outer_.size(0) >= 4 * rows_per_part) {
      scratch_ = at::empty(
          {batch_.count, std::min<int64_t>(outer_.size(0) / rows_per_part, 128), outer_.size(1)},
          floats_like(outer_));
    }
    used_.push_back(scratch_);
    const auto work = [this] { input_.defined() ? multiply() : sum(); };
    goes_aside ? run_aside(used_, work) : work();
  }

 private:
  static constexpr int64_t rows_per_part = 256;

  void note(const at::Tensor& outer, const at::Tensor& input, const at::Tensor& result) {
    used_.insert(used_.end(), {outer, input, result});
    batch_.left[batch_.count] = outer.data_ptr();
    batch_.right[batch_.count] = address_of(input);
    batch_.results[batch_.count++] = result.data_ptr();
  }

  void multiply() {
    if (batch_.count == 1) {
      at::mm_out(result_, outer_.t(), input_);
      return;
    }
    auto* const placed = static_cast<Batch*>(scratch_.data_ptr());
    launch_place_batch(batch_, placed);
    const cudaDataType type =
        std::array{CUDA_R_32F, CUDA_R_16BF, CUDA_R_16F}.at(static_cast<size_t>(type_of(outer_)));
    const auto inputs = static_cast<int>(input_.size(1));
    const auto outputs = static_cast<int>(outer_.size(1));
    const float one = 1;
    const float zero = 0;
    // cuBLAS sees each matrix transposed.
    TORCH_CUDABLAS_CHECK(
        cublasGemmBatchedEx(at::cuda::getCurrentCUDABlasHandle(), CUBLAS_OP_N, CUBLAS_OP_T, inputs,
                            outputs, static_cast<int>(outer_.size(0)), &one, placed->right, type,
                            inputs, placed->left, type, outputs, &zero, placed->results, type,
                            inputs, batch_.count, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

  void sum() const {
    const int64_t width = outer_.size(1);
    if (!scratch_.defined()) {
      launch_sum_rows(batch_, type_of(outer_), outer_.size(0), width, type_of(result_), 1);
      return;
    }
    Batch first = batch_;
    Batch second = batch_;
    for (int index = 0; index < batch_.count; ++index)
      first.results[index] = second.left[index] = scratch_[index].data_ptr();
    const int64_t parts = scratch_.size(1);
    launch_sum_rows(first, type_of(outer_), outer_.size(0), width, Type::fp32, parts);
    launch_sum_rows(second, Type::fp32, parts, width, type_of(result_), 1);
  }

  at::Tensor outer_, input_, result_;  ///< Of the first.
  at::Tensor scratch_;
  std::string modules_ = profile::module_paths()[profile::current_label().module];
  Batch batch_{};
  Tensors used_;
};

/// What waits for the end of a backward, which owns it through its final callback.
struct WaitingGradients {
  /// A product of many rows needs them shared among blocks, which batches cannot count on.
  static constexpr int64_t most_rows = 8192;
  static constexpr size_t most_bytes_each = 12 << 20;
  static constexpr size_t most_bytes = 448 << 20;

  static std::shared_ptr<WaitingGradients> of_this_backward() {
    thread_local std::weak_ptr<WaitingGradients> current;
    std::shared_ptr<WaitingGradients> waiting = current.lock();
    const int task = torch::autograd::get_current_graph_task_id();
    if (waiting && waiting->task == task) return waiting;
    current = waiting = std::make_shared<WaitingGradients>(WaitingGradients{task});
    torch::autograd::Engine::get_default_engine().queue_callback([waiting] {
      const at::NoGradGuard no_gradients;
      for (GradientGroup& group : std::exchange(waiting->groups, {})) {
        const profile::Scope scope(group.modules());
        group.make(/*goes_aside=*/true);
      }
    });
    return waiting;
  }

  int task = 0;
  size_t bytes = 0;
  const void* last_outer = nullptr;
  std::vector<GradientGroup> groups;
};

}  // namespace

void make_weight_gradient(const at::Tensor& outer, const at::Tensor& input,
                          const at::Tensor& result, bool may_wait) {
  GradientGroup single(outer, input, result);
  if (!may_wait || !gradients_are_only_returned()) return single.make(/*goes_aside=*/false);
  const std::shared_ptr<WaitingGradients> waiting = WaitingGradients::of_this_backward();
  const size_t bytes = outer.nbytes() + (input.defined() ? input.nbytes() : 0);
  // A bias shares its rows with the product before it.
  const size_t added =
      outer.const_data_ptr() == waiting->last_outer && !input.defined() ? 0 : bytes;
  if (outer.size(0) > WaitingGradients::most_rows || bytes > WaitingGradients::most_bytes_each ||
      waiting->bytes + added > WaitingGradients::most_bytes) {
    return single.make(/*goes_aside=*/true);
  }
  waiting->bytes += added;
  waiting->last_outer = outer.const_data_ptr();
  for (GradientGroup& group : waiting->groups) {
    if (group.absorb(single)) return;
  }
  waiting->groups.push_back(std::move(single));
}

}  // namespace reprise::cuda
