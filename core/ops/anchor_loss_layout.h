#pragma once

#include <cstdint>

namespace reprise::ops {

/// A distance from an anchor to an edge is a softmax over this many multiples of the stride.
inline constexpr int64_t distance_bins = 16;
inline constexpr double longest_distance = distance_bins - 1.01;
inline constexpr int64_t anchors_per_target = 10;
inline constexpr double iou_epsilon = 1e-7;

}  // namespace reprise::ops
