#pragma once

#include "models/rfdetr/guesses.h"

/// The criterion. All shapes are fixed and nothing is read back.
namespace reprise::models::rfdetr {

struct Targets {
  /// From the rows of Detector::loss, in pixels of `side`.
  Targets(const at::Tensor& rows, int64_t side);

  at::Tensor labels;  ///< [batch, rows], and -1 for padding.
  at::Tensor boxes;   ///< [batch, rows, 4], as in Guesses. Padding has the whole image.
  at::Tensor counts;  ///< [batch]
};

/// Each is weighted and has a value for each output; their sum is the loss.
struct LossTerms {
  at::Tensor classes, distance, overlap;
};

/// [outputs, batch, groups, rows, queries]
at::Tensor matching_costs(const Guesses& guesses, const Targets& targets);
/// [outputs, batch, groups, queries]: the row of each query's target, or -1.
at::Tensor match(const Guesses& guesses, const Targets& targets);
LossTerms loss_terms(const Guesses& guesses, const Targets& targets);

}  // namespace reprise::models::rfdetr
