#pragma once

#include <array>

#include "models/yolo9/blocks.h"
#include "ops/anchor_loss.h"

namespace reprise::models::yolo9 {

inline constexpr std::array<int64_t, 3> strides = {8, 16, 32};
inline constexpr int64_t bins = ops::distance_bins;

struct Widths {
  struct Stage {
    int64_t down, part, outputs;
  };

  int64_t stem;
  std::array<Stage, 4> backbone;  ///< The first one's `down` is the second convolution.
  std::array<Stage, 2> upward;    ///< They have no `down`.
  std::array<Stage, 2> downward;
  int64_t repeats;
  bool has_plain_first_stage;
  bool uses_adown;
};

/// For every anchor, row by row and level by level, in fp32.
struct Logits {
  at::Tensor distances;  ///< [batch, anchors, 4, bins]
  at::Tensor classes;    ///< [batch, anchors, classes]
};

class Network {
 public:
  /// Declares the weights and allocates nothing.
  Network(const Widths& widths, int64_t classes, int64_t class_width);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  Parameters& parameters() { return shared_.parameters; }
  double values_per_pixel() const { return shared_.values; }
  Logits run(const at::Tensor& images, bool training);

 private:
  std::array<at::Tensor, 3> features(const at::Tensor& images) const;

  Shared shared_;
  std::array<Block, 3> backbone_;
  std::array<Block, 2> upward_, shrinking_, downward_;
  std::array<Block, 3> box_towers_, class_towers_;
};

}  // namespace reprise::models::yolo9
