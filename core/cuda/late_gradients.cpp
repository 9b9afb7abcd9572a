#include "cuda/late_gradients.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/Exceptions.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>

#include <utility>

#include "cuda/arrays.h"
#include "cuda/aside.h"
#include "cuda/batches.h"
#include "cuda/per_backward.h"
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

  bool fits(const GradientGroup& other) const {
    return batch_.count < Batch::capacity && other.outer_.sizes() == outer_.sizes() &&
           other.result_.sizes() == result_.sizes() && other.input_.defined() == input_.defined() &&
           other.outer_.dtype() == outer_.dtype() && other.result_.dtype() == result_.dtype();
  }

  void absorb(const GradientGroup& single) {
    note(single.outer_, single.input_, single.result_);
    modules_ = profile::pattern_of(modules_, single.modules_);
  }

  int count() const { return batch_.count; }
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
        std::array{CUDA_R_32F, CUDA_R_16BF, CUDA_R_16F}.at(std::to_underlying(type_of(outer_)));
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

/// The gradients of one backward that wait for others of their shape.
class WaitingGradients {
 public:
  /// Small ones wait for the end, and larger ones for a few more. False if it should not wait.
  bool add(const GradientGroup& single, const at::Tensor& outer, const at::Tensor& input,
           const at::Tensor& result) {
    const size_t bytes = outer.nbytes() + (input.defined() ? input.nbytes() : 0);
    const bool is_small = bytes <= most_small_bytes;
    if (outer.size(0) > most_rows) return false;
    if (is_small) {
      // A bias shares its rows with the product before it.
      const size_t added = outer.const_data_ptr() == last_outer_ && !input.defined() ? 0 : bytes;
      if (small_bytes_ + added > most_small_bytes_in_all) return false;
      small_bytes_ += added;
      last_outer_ = outer.const_data_ptr();
    } else if (!input.defined() || bytes > most_bytes || result.numel() > most_results) {
      return false;
    }
    const auto group = std::ranges::find_if(
        groups_, [&](const GradientGroup& other) { return other.fits(single); });
    if (group == groups_.end()) {
      groups_.push_back(single);
      return true;
    }
    group->absorb(single);
    if (!is_small && group->count() == larger_at_once) {
      make(*group);
      groups_.erase(group);
    }
    return true;
  }

  void finish() {
    for (GradientGroup& group : std::exchange(groups_, {})) make(group);
  }

 private:
  /// A product of many rows needs them shared among blocks, which batches cannot count on.
  static constexpr int64_t most_rows = 8192;
  /// More fill the GPU alone.
  static constexpr int64_t most_results = 2 << 20;
  static constexpr size_t most_bytes = 64 << 20;
  static constexpr int larger_at_once = 5;
  static constexpr size_t most_small_bytes = 12 << 20;
  static constexpr size_t most_small_bytes_in_all = 448 << 20;

  static void make(GradientGroup& group) {
    const at::NoGradGuard no_gradients;
    const profile::Scope scope(group.modules());
    group.make(/*goes_aside=*/true);
  }

  size_t small_bytes_ = 0;
  const void* last_outer_ = nullptr;
  std::vector<GradientGroup> groups_;
};

}  // namespace

void make_weight_gradient(const at::Tensor& outer, const at::Tensor& input,
                          const at::Tensor& result, bool may_wait) {
  GradientGroup single(outer, input, result);
  if (!may_wait || !gradients_are_only_returned()) return single.make(/*goes_aside=*/false);
  if (!state_of_this_backward<WaitingGradients>()->add(single, outer, input, result))
    single.make(/*goes_aside=*/true);
}

void make_waiting_gradients() { state_of_this_backward<WaitingGradients>()->finish(); }

}  // namespace reprise::cuda
