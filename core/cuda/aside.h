#pragma once

#include "cuda/binding.h"

namespace reprise::cuda {

/// In a backward, launches `work` on a side stream and lets the rest of the backward pass it. That
/// suits the gradient of a leaf that has no other use, which autograd::grad only hands back.
/// autograd::backward would read it, so there nothing goes aside. `used` are kept until `work` is
/// done. What it allocates itself is safe too, since all side work first waits for the main stream.
void run_aside(const Tensors& used, const std::function<void()>& work);

}  // namespace reprise::cuda
