#include <ATen/TensorOperators.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include "graph/graphed_function.h"

int main() {  // NOLINT(bugprone-exception-escape)
  using namespace reprise::graph;
  const std::unique_ptr<Device> device = open_device("auto");
  GraphPool pool(*device, {});
  // Captured work has to stay on this thread.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  const at::Tensor slope = at::zeros({1}, device->where()).requires_grad_();

  GraphedFunction step(pool, "step", [&](const Tree& batch) {
    const at::Tensor loss = (batch[0].tensor() * slope - batch[1].tensor()).square().mean();
    slope.detach().sub_(torch::autograd::grad({loss}, {slope})[0], 0.1);
    return Tree(loss.detach());
  });

  // On a GPU two calls warm up, the third is captured and all others are replayed.
  const auto wish = device->backend() ? GraphedFunction::Wish::graph : GraphedFunction::Wish::eager;
  for (int done = 0; done < 100; ++done) {
    const at::Tensor x = at::randn({64});
    step(Tree::list({x, 3 * x}), wish);
  }
  fmt::print("slope {:.3f} on {}\n", slope.item<float>(), device->name());
}
