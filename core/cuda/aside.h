#pragma once

#include "cuda/binding.h"

namespace reprise::cuda {

/// In a backward, launches `work` on a side stream, after all that was launched so far, and lets
/// the rest of the backward pass it. That suits the gradient of a weight that has no other use,
/// since autograd::grad only hands it back; autograd::backward would read it, so there nothing goes
/// aside. `used` are the tensors that `work` reads or writes; they are allocated beforehand, and
/// kept until it is done.
void run_aside(const Tensors& used, const std::function<void()>& work);

}  // namespace reprise::cuda
