#include "cuda/kernel_tools.cuh"

namespace reprise::cuda {

template <typename Scalar>
__global__ void deformable(ops::Deformable inputs, void* output) {
  if (thread_index() < inputs.items) ops::attend<Scalar>(inputs, thread_index(), output);
}

template <typename Scalar>
__global__ void deformable_read_gradients(ops::Deformable inputs,
                                          ops::DeformableGradients gradients) {
  if (thread_index() < inputs.items)
    ops::differentiate_glance<Scalar>(inputs, thread_index(), gradients);
}

/// A thread for each channel, so that neighbouring threads add to neighbouring sums.
template <typename Scalar>
__global__ void deformable_value_gradients(ops::Deformable inputs,
                                           ops::DeformableGradients gradients) {
  if (thread_index() >= inputs.items * ops::deformable_channels) return;
  ops::spread_gradient<Scalar, 1>(inputs, thread_index(), gradients,
                                  [](uint64_t* sum, unsigned long long amount) {
                                    atomicAdd(reinterpret_cast<unsigned long long*>(sum), amount);
                                  });
}

void launch_deformable(Type type, const ops::Deformable& inputs, void* output,
                       cudaStream_t stream) {
  with_scalar(type, [&](auto scalar) {
    deformable<decltype(scalar)><<<blocks_for(inputs.items), threads, 0, stream>>>(inputs, output);
  });
}

void launch_deformable_backward(Type type, const ops::Deformable& inputs,
                                const ops::DeformableGradients& gradients, cudaStream_t stream) {
  with_scalar(type, [&](auto scalar) {
    deformable_read_gradients<decltype(scalar)>
        <<<blocks_for(inputs.items), threads, 0, stream>>>(inputs, gradients);
    deformable_value_gradients<decltype(scalar)>
        <<<blocks_for(inputs.items * ops::deformable_channels), threads, 0, stream>>>(inputs,
                                                                                      gradients);
  });
}

}  // namespace reprise::cuda
