#pragma once

#include <array>
#include <map>

#include "models/rfdetr/layers.h"

namespace reprise::models::rfdetr {

inline constexpr int64_t patch = 16;
inline constexpr int64_t vit_width = 384;
inline constexpr int64_t vit_blocks = 12;
inline constexpr int64_t memory_width = 256;
inline constexpr std::string_view vit_prefix = "backbone.0.encoder.encoder.";

/// [to, from]: one axis of a bicubic, antialiased resize.
at::Tensor resize_matrix(int64_t from, int64_t to);
/// Resizes the grid in `positions`, [1, 1 + cells, channels], and keeps the class token's row. By
/// two products, since the backward of LibTorch's own resize is not deterministic.
at::Tensor resized_positions(const at::Tensor& positions, const at::Tensor& matrix);

/// DINOv2-small, which attends mostly within quarters of the image, and the projector after it.
class Backbone {
 public:
  /// `grid` is the side of the learned positions, and `sides` those of the images.
  Backbone(const Layers& root, int64_t grid, const std::vector<int64_t>& sides, at::Device device);

  /// The memory: [batch, side / 16, side / 16, 256].
  at::Tensor operator()(const at::Tensor& images) const;

 private:
  struct Block {
    Norm norm1;
    Linear packed, dense;
    const Parameter* scale1;
    Norm norm2;
    Linear fc1, fc2;
    const Parameter* scale2;
  };

  /// A convolution, a norm and SiLU, on a map with its channels last.
  struct Unit {
    std::string name;
    const Parameter* weight = nullptr;
    Norm norm;

    at::Tensor operator()(const at::Tensor& map) const;
  };

  void declare_transformer(const Layers& vit, int64_t grid);
  void declare_projector(const Layers& projector);
  /// [batch * 4, 1 + cells / 4, 384]: a sequence for each quarter.
  at::Tensor embed(const at::Tensor& images) const;
  void run_block(int64_t index, ops::Residual& tokens) const;
  at::Tensor features(const at::Tensor& images) const;

  const Parameter *class_token_, *positions_, *patch_weight_, *patch_bias_;
  std::vector<Block> blocks_;
  Norm feature_norm_, memory_norm_;
  Unit entry_, exit_;
  std::array<std::array<Unit, 2>, 3> stages_;
  at::Tensor color_gain_, color_shift_;
  std::map<int64_t, at::Tensor> resizes_;  ///< By side, for those that the positions do not have.
};

}  // namespace reprise::models::rfdetr
