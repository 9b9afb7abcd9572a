#include "cuda/kernel_tools.cuh"

namespace reprise::cuda {

template <typename P>
__global__ void compose(const uint8_t* images, int64_t stored_side, const ops::Composition* plans,
                        int64_t side, void* output) {
  await_earlier_kernels();
  const int64_t at = thread_index();
  if (at >= side * side) return;
  float rgb[3];
  ops::compose_pixel(images, stored_side, plans[blockIdx.y], at % side, at / side, rgb);
  for (int channel = 0; channel < 3; ++channel) {
    P pack;
    pack.set(0, rgb[channel]);
    pack.store(output, (blockIdx.y * side * side + at) * 3 + channel);
  }
}

void launch_compose(Type type, const uint8_t* images, int64_t stored_side,
                    const ops::Composition* plans, int64_t count, int64_t side, void* output) {
  with_pack(type, {3}, {}, [&](auto pack) {
    if constexpr (decltype(pack)::size == 1) {
      launch(compose<decltype(pack)>, {dim3(blocks_for(side * side), count)}, images, stored_side,
             plans, side, output);
    }
  });
}

}  // namespace reprise::cuda
