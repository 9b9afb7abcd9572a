#include "ops/compose.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "ops/dispatch.h"
#include "ops/optimizer.h"

namespace reprise::ops {
namespace {

at::Tensor compose_on_cpu(const at::Tensor& images, const at::Tensor& plans, at::ScalarType type,
                          int64_t side) {
  const at::Tensor result = at::empty({plans.size(0), side, side, 3});
  const uint8_t* pixels = images.const_data_ptr<uint8_t>();
  const Composition* plan = structs_in<Composition>(plans);
  auto* const rgb = result.data_ptr<float>();
  at::parallel_for(0, result.numel() / 3, 4096, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      compose_pixel(pixels, images.size(1), plan[at / side / side], at % side, at / side % side,
                    rgb + 3 * at);
    }
  });
  return result.to(type).permute({0, 3, 1, 2});
}

}  // namespace

at::Tensor compose(const at::Tensor& images, const at::Tensor& plans, at::ScalarType type,
                   std::optional<int64_t> result_side) {
  static const auto operation = find_operation<decltype(compose_on_cpu)>("reprise::compose");
  return operation.call(images.contiguous(), plans.contiguous(), type,
                        result_side.value_or(images.size(1)));
}

TORCH_LIBRARY_FRAGMENT(reprise, library) {
  library.def("compose(Tensor images, Tensor plans, ScalarType type, int side) -> Tensor",
              torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(compose_on_cpu)));
}

}  // namespace reprise::ops
