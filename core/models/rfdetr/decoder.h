#pragma once

#include "models/rfdetr/backbone.h"
#include "models/rfdetr/guesses.h"

namespace reprise::models::rfdetr {

/// Proposes boxes from the memory, and refines a query on each.
class Decoder {
 public:
  struct Result {
    Guesses layers;
    Guesses proposals;  ///< Fewer than 300 a group where the memory has fewer cells.
  };

  Decoder(const Layers& root, int64_t layers, int64_t classes, const std::vector<int64_t>& sides,
          at::Device device);

  /// With the first `groups` groups of queries.
  Result operator()(const at::Tensor& memory, int64_t groups) const;

 private:
  struct Heads {
    Linear classes;
    Mlp offsets;
  };

  struct Layer {
    const Parameter *packed_weight, *packed_bias;
    Linear self_output;
    Norm norm1;
    Linear values, reads, cross_output;
    Norm norm2;
    Mlp feed_forward;
    Norm norm3;
  };

  /// All are [batch, groups * 300, ...].
  struct Queries {
    at::Tensor content, positions, boxes;
  };

  /// The cells of a memory of one size. Those at the very edge propose nothing.
  struct Cells {
    at::Tensor priors;    ///< [cells, 4]
    at::Tensor is_inner;  ///< [cells, 1]
    at::Tensor numbers;
  };

  static Heads declare_heads(const Layers& of_classes, const Layers& of_boxes, int64_t classes);
  static Layer declare_layer(const Layers& layer);
  static Cells cells_of(int64_t side, at::Device device);

  Guesses propose(const at::Tensor& memory, int64_t groups) const;
  Queries start_queries(const at::Tensor& proposed_boxes) const;
  at::Tensor run_layer(size_t index, const Queries& queries, const at::Tensor& memory) const;

  Linear proposal_input_;
  Norm proposal_norm_, norm_;
  Heads proposal_heads_, heads_;
  const Parameter *content_, *box_offsets_;
  Mlp position_head_;
  std::vector<Layer> layers_;
  at::Tensor frequencies_, phases_;
  std::map<int64_t, Cells> cells_;  ///< By the memory's side.
};

}  // namespace reprise::models::rfdetr
