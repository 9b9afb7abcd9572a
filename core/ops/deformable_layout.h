#pragma once

#include "ops/optimizer_layout.h"

/// Deformable attention on one square map, for one head of one query at a time. The CPU and the GPU
/// compile the same text.
namespace reprise::ops {

inline constexpr int deformable_channels = 16;
inline constexpr int deformable_points = 2;

/// Gradients of values are added up as integers, so that the order of adding does not matter. This
/// stands for the largest gradient of the output, which leaves room for 2^22 queries.
inline constexpr float fixed_point_one = 0x1p40F;

/// The tensors of `deformable_attention`. An item is an index into [batch, queries, heads].
struct Deformable {
  const void *values, *reads;
  const float* boxes;
  int64_t items;
  int queries, heads, side;
};

struct DeformableGradients {
  const void* output;
  const float* largest;  ///< The largest magnitude in `output`.
  uint64_t* values;      ///< In fixed point and two's complement, starting at 0.
  void* reads;
  float* boxes;  ///< [items, 4]
};

template <typename Scalar>
struct alignas(16) HeadChannels {
  Scalar at[deformable_channels];
};

/// Where an item looks, and how it weighs what it sees.
template <typename Scalar>
class Glance {
 public:
  /// One of the four cells around a point.
  struct Corner {
    int64_t head;  ///< An index into [batch, side, side, heads].
    float share;
    float slope_x, slope_y;  ///< Of the share, as the point moves by the map's whole side.
  };

  REPRISE_ANYWHERE Glance(const Deformable& inputs, int64_t item)
      : side_(inputs.side), heads_(inputs.heads) {
    const int64_t query = item / heads_;
    const int64_t head = item % heads_;
    first_head_ = query / inputs.queries * side_ * side_ * heads_ + head;
    first_offset = (query * heads_ * 3 + head * 2) * deformable_points;
    first_logit = ((query * 3 + 2) * heads_ + head) * deformable_points;
    const auto* reads = static_cast<const Scalar*>(inputs.reads);
    for (int at = 0; at < 4; ++at) box[at] = inputs.boxes[query * 4 + at];
    for (int at = 0; at < 2 * deformable_points; ++at)
      offsets[at / 2][at % 2] = static_cast<float>(reads[first_offset + at]);
    static_assert(deformable_points == 2, "the softmax of two is a sigmoid");
    const float lead =
        static_cast<float>(reads[first_logit]) - static_cast<float>(reads[first_logit + 1]);
    weights[0] = 1 / (1 + expf(-lead));
    weights[1] = 1 / (1 + expf(lead));
  }

  /// Calls `visit` with each corner that lies on the map.
  template <typename Visit>
  REPRISE_ANYWHERE void for_each_corner(int point, Visit visit) const {
    const float x = (box[0] + offsets[point][0] * box[2] * reach) * side_ - 0.5F;
    const float y = (box[1] + offsets[point][1] * box[3] * reach) * side_ - 0.5F;
    // Written so that a NaN is outside too.
    const bool is_near = x >= -1 && y >= -1 && x < side_ && y < side_;
    if (!is_near) return;
    const float left = floorf(x);
    const float top = floorf(y);
    for (int corner = 0; corner < 4; ++corner) {
      const bool is_right = corner % 2 == 1;
      const bool is_below = corner / 2 == 1;
      const int column = static_cast<int>(left) + is_right;
      const int row = static_cast<int>(top) + is_below;
      if (column < 0 || row < 0 || column >= side_ || row >= side_) continue;
      const float across = is_right ? x - left : 1 - (x - left);
      const float down = is_below ? y - top : 1 - (y - top);
      visit(Corner{first_head_ + (row * side_ + column) * heads_, across * down,
                   (is_right ? down : -down) * side_, (is_below ? across : -across) * side_});
    }
  }

  /// The share of the box's size that an offset of 1 stands for.
  static constexpr float reach = 0.5F / deformable_points;

  int64_t first_offset, first_logit;  ///< In the reads.
  float box[4];
  float offsets[deformable_points][2];
  float weights[deformable_points];

 private:
  int side_, heads_;
  int64_t first_head_;
};

template <typename Scalar>
REPRISE_ANYWHERE void attend(const Deformable& inputs, int64_t item, void* output) {
  using Channels = HeadChannels<Scalar>;
  const Glance<Scalar> glance(inputs, item);
  float sums[deformable_channels] = {};
  for (int point = 0; point < deformable_points; ++point) {
    glance.for_each_corner(point, [&](const auto& corner) {
      const Channels value = static_cast<const Channels*>(inputs.values)[corner.head];
      const float weight = glance.weights[point] * corner.share;
      for (int at = 0; at < deformable_channels; ++at)
        sums[at] += weight * static_cast<float>(value.at[at]);
    });
  }
  Channels result;
  for (int at = 0; at < deformable_channels; ++at) result.at[at] = static_cast<Scalar>(sums[at]);
  static_cast<Channels*>(output)[item] = result;
}

/// Writes the item's gradients of its reads and of its box.
template <typename Scalar>
REPRISE_ANYWHERE void differentiate_glance(const Deformable& inputs, int64_t item,
                                           const DeformableGradients& gradients) {
  using Channels = HeadChannels<Scalar>;
  const Glance<Scalar> glance(inputs, item);
  const Channels outer = static_cast<const Channels*>(gradients.output)[item];
  auto* of_reads = static_cast<Scalar*>(gradients.reads);
  float of_box[4] = {};
  float of_weights[deformable_points] = {};
  for (int point = 0; point < deformable_points; ++point) {
    float of_place[2] = {};
    glance.for_each_corner(point, [&](const auto& corner) {
      const Channels value = static_cast<const Channels*>(inputs.values)[corner.head];
      float product = 0;
      for (int at = 0; at < deformable_channels; ++at)
        product += static_cast<float>(outer.at[at]) * static_cast<float>(value.at[at]);
      of_weights[point] += product * corner.share;
      of_place[0] += product * corner.slope_x * glance.weights[point];
      of_place[1] += product * corner.slope_y * glance.weights[point];
    });
    for (int axis = 0; axis < 2; ++axis) {
      const float of_product = of_place[axis] * Glance<Scalar>::reach;
      of_reads[glance.first_offset + 2 * point + axis] =
          static_cast<Scalar>(of_product * glance.box[2 + axis]);
      of_box[axis] += of_place[axis];
      of_box[2 + axis] += of_product * glance.offsets[point][axis];
    }
  }
  const float of_lead = glance.weights[0] * glance.weights[1] * (of_weights[0] - of_weights[1]);
  of_reads[glance.first_logit] = static_cast<Scalar>(of_lead);
  of_reads[glance.first_logit + 1] = static_cast<Scalar>(-of_lead);
  for (int at = 0; at < 4; ++at) gradients.boxes[item * 4 + at] = of_box[at];
}

/// Calls `add(sum, amount)` to give the values their gradients from `Count` channels of the output,
/// which start at `first` and lie in one item.
template <typename Scalar, int Count, typename Add>
REPRISE_ANYWHERE void spread_gradient(const Deformable& inputs, int64_t first,
                                      const DeformableGradients& gradients, Add add) {
  const float largest = *gradients.largest;
  if (largest == 0 || !std::isfinite(largest)) return;
  float outer[Count];
  for (int at = 0; at < Count; ++at) {
    outer[at] = static_cast<float>(static_cast<const Scalar*>(gradients.output)[first + at]) /
                largest * fixed_point_one;
  }
  const Glance<Scalar> glance(inputs, first / deformable_channels);
  for (int point = 0; point < deformable_points; ++point) {
    glance.for_each_corner(point, [&](const auto& corner) {
      uint64_t* sums =
          gradients.values + corner.head * deformable_channels + first % deformable_channels;
      const float weight = glance.weights[point] * corner.share;
      for (int at = 0; at < Count; ++at)
        add(sums + at, static_cast<uint64_t>(llrintf(weight * outer[at])));
    });
  }
}

}  // namespace reprise::ops
