#pragma once

#include "cuda/kernel_tools.cuh"
#include "ops/anchor_loss_layout.h"

namespace reprise::cuda {

/// A number and its derivative by one input.
struct Sloped {
  __device__ Sloped(float value = 0, float slope = 0) : value(value), slope(slope) {}
  __device__ explicit operator float() const { return value; }

  float value, slope;
};

__device__ inline Sloped operator+(Sloped a, Sloped b) {
  return {a.value + b.value, a.slope + b.slope};
}
__device__ inline Sloped operator-(Sloped a, Sloped b) {
  return {a.value - b.value, a.slope - b.slope};
}
__device__ inline Sloped operator*(Sloped a, Sloped b) {
  return {a.value * b.value, a.slope * b.value + a.value * b.slope};
}
__device__ inline Sloped operator/(Sloped a, Sloped b) {
  const float ratio = a.value / b.value;
  return {ratio, (a.slope - ratio * b.slope) / b.value};
}
__device__ inline Sloped angle_of(Sloped a) {
  return {atanf(a.value), a.slope / (1 + a.value * a.value)};
}
__device__ inline float angle_of(float a) { return atanf(a); }

template <typename Number>
__device__ Number complete_iou(const Number (&a)[4], const Number (&b)[4]) {
  constexpr float tiny = ops::iou_epsilon;
  const auto least = [](Number x, Number y) { return float(x) < float(y) ? x : y; };
  const auto most = [](Number x, Number y) { return float(x) < float(y) ? y : x; };
  Number both = 1, enclosing = tiny, apart = 0;
  for (int axis = 0; axis < 2; ++axis) {
    both = both * most(least(a[axis + 2], b[axis + 2]) - most(a[axis], b[axis]), 0);
    const Number span = most(a[axis + 2], b[axis + 2]) - least(a[axis], b[axis]);
    const Number gap = (a[axis] + a[axis + 2] - (b[axis] + b[axis + 2])) * 0.5F;
    enclosing = enclosing + span * span;
    apart = apart + gap * gap;
  }
  const auto area = [](const Number* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto slant = [=](const Number* box) {
    return angle_of((box[2] - box[0]) / (box[3] - box[1] + tiny));
  };
  const Number iou = both / (area(a) + area(b) - both + tiny);
  const Number turn = slant(a) - slant(b);
  const Number shape_gap = turn * turn * static_cast<float>(4 / (M_PI * M_PI));
  const float shape_weight = float(shape_gap) / (float(shape_gap) - float(iou) + (1 + tiny));
  return iou - apart / enclosing - shape_gap * shape_weight;
}

}  // namespace reprise::cuda
