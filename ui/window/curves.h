#pragma once

#include <span>
#include <vector>

#include "run/event.h"

namespace reprise::ui {

/// Neighbouring steps that are drawn as one point.
struct CurvePoint {
  int64_t first_step = 0;
  int64_t last_step = 0;
  double loss = 0;  ///< The mean.
  double ms = 0;    ///< The median.
  run::StepMode mode = run::StepMode::eager;

  double step() const { return static_cast<double>(first_step + last_step) / 2; }
};

/// About `most` points for the steps from `first` to `last`. A point never spans a change of mode,
/// unless modes change so often that there would be far more points.
std::vector<CurvePoint> curve_of(std::span<const run::StepEvent> steps, double first, double last,
                                 int64_t most);

}  // namespace reprise::ui
