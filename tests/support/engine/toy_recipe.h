#pragma once

#include "models/recipe.h"
#include "profile/scope.h"

namespace reprise::testing {

/// What a test varies in the toy.
struct Toy {
  std::vector<int64_t> batch_sizes = {4};  ///< Taken in turn.
  /// Called in forward and backward of "body", and in the loss. Validation has no phase.
  std::function<void(profile::Phase, const at::Tensor&)> meddle;
  std::function<void(int64_t index, const at::Tensor& images)> on_batch;
  /// Whether the loss of a micro-batch takes the second head too.
  std::function<bool(int64_t index)> uses_side_head;
};

/// A convolution, BatchNorm, dropout and two heads: all the state that a graph can get wrong.
std::unique_ptr<models::Recipe> make_toy(const Toy& toy);

/// True while a capture or a check runs.
bool is_hooked();

}  // namespace reprise::testing
