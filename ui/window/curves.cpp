#include "window/curves.h"

#include <algorithm>
#include <cmath>

namespace reprise::ui {
namespace {

CurvePoint point_of(std::span<const run::StepEvent> steps) {
  // A sample keeps the cost of a frame independent of the length of the run.
  constexpr size_t most_read = 64;
  const size_t stride = (steps.size() + most_read - 1) / most_read;
  std::vector<double> times;
  double losses = 0;
  for (size_t index = 0; index < steps.size(); index += stride) {
    losses += steps[index].loss;
    times.push_back(steps[index].ms);
  }
  const auto median = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, median);
  return {steps.front().step, steps.back().step, losses / static_cast<double>(times.size()),
          *median, steps.front().mode};
}

}  // namespace

std::vector<CurvePoint> curve_of(std::span<const run::StepEvent> steps, double first, double last,
                                 int64_t most) {
  const auto number = [](const run::StepEvent& event) { return static_cast<double>(event.step); };
  auto begin = std::ranges::lower_bound(steps, first - 1, {}, number);
  const auto end = std::ranges::upper_bound(steps, last + 1, {}, number);
  // A power of two keeps the points in place while the run grows.
  const auto width =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(end - begin, 0) / most + 1));
  std::vector<CurvePoint> points;
  while (begin < end) {
    auto next = begin + std::min(width - (begin - steps.begin()) % width, end - begin);
    if (std::ssize(points) < 4 * most && (width <= 64 || next[-1].mode != begin->mode)) {
      next = std::find_if(begin, next,
                          [&](const run::StepEvent& step) { return step.mode != begin->mode; });
    }
    points.push_back(point_of({begin, next}));
    begin = next;
  }
  return points;
}

}  // namespace reprise::ui
