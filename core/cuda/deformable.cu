#include "cuda/kernel_tools.cuh"

namespace reprise::cuda {

template <typename Scalar>
__global__ void deformable(ops::Deformable inputs, void* output) {
  await_earlier_kernels();
  if (thread_index() < inputs.items) ops::attend<Scalar>(inputs, thread_index(), output);
}

template <typename Scalar>
__global__ void deformable_read_gradients(ops::Deformable inputs,
                                          ops::DeformableGradients gradients) {
  await_earlier_kernels();
  if (thread_index() < inputs.items)
    ops::differentiate_glance<Scalar>(inputs, thread_index(), gradients);
}

/// A thread for each channel, so that neighbouring threads add to neighbouring sums.
template <typename Scalar>
__global__ void deformable_value_gradients(ops::Deformable inputs,
                                           ops::DeformableGradients gradients) {
  await_earlier_kernels();
  if (thread_index() >= inputs.items * ops::deformable_channels) return;
  ops::spread_gradient<Scalar, 1>(inputs, thread_index(), gradients,
                                  [](uint64_t* sum, unsigned long long amount) {
                                    atomicAdd(reinterpret_cast<unsigned long long*>(sum), amount);
                                  });
}

void launch_deformable(Type type, const ops::Deformable& inputs, void* output) {
  with_scalar(type, [&](auto scalar) {
    launch(deformable<decltype(scalar)>, {blocks_for(inputs.items)}, inputs, output);
  });
}

void launch_deformable_backward(Type type, const ops::Deformable& inputs,
                                const ops::DeformableGradients& gradients) {
  with_scalar(type, [&](auto scalar) {
    launch(deformable_read_gradients<decltype(scalar)>, {blocks_for(inputs.items)}, inputs,
           gradients);
    launch(deformable_value_gradients<decltype(scalar)>,
           {blocks_for(inputs.items * ops::deformable_channels)}, inputs, gradients);
  });
}

}  // namespace reprise::cuda
