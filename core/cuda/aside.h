#pragma once

#include "cuda/binding.h"

namespace reprise::cuda {

/// True within autograd::grad. autograd::backward reads a leaf's gradient as soon as it has it.
bool gradients_are_only_returned();

/// If so, launches `work` on a side stream and lets the rest of the backward pass it. That suits
/// the gradient of a leaf that has no other use. `used` are kept until `work` is done. What it
/// allocates itself is safe too, since all side work first waits for the main stream.
void run_aside(const Tensors& used, const std::function<void()>& work);

}  // namespace reprise::cuda
