#include "models/rfdetr/recipe.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "base/error.h"
#include "models/detection/recipe.h"
#include "models/rfdetr/decoder.h"
#include "models/rfdetr/loss.h"
#include "models/rfdetr/transfer.h"
#include "profile/scope.h"

namespace reprise::models::rfdetr {
namespace {

struct Size {
  std::string letter;
  int64_t side, layers;
};

int64_t settle_groups(const DetectorOptions& options) {
  const double groups = options.architecture.try_emplace("groups", all_groups).first->second;
  if (groups < 1 || groups > all_groups || groups != std::floor(groups))
    throw InputError("architecture.groups: {} is not a whole number from 1 to {}", groups,
                     all_groups);
  return static_cast<int64_t>(groups);
}

/// The backbone learns the more slowly the nearer a block is to the image.
void set_rates(Parameter& parameter) {
  constexpr double of_decoder = 0.7;
  constexpr double of_backbone = 1.5 * of_decoder * of_decoder;
  constexpr std::string_view before_block = "encoder.layer.";
  const std::string& name = parameter.parts.front().name;
  if (name.starts_with("transformer.decoder.")) parameter.lr_scale = of_decoder;
  if (!name.starts_with(vit_prefix)) return;
  const std::string inside = name.substr(vit_prefix.size());
  const bool is_embedding = inside.starts_with("embeddings.");
  int64_t depth = is_embedding ? vit_blocks + 2 : 0;
  if (inside.starts_with(before_block))
    depth = vit_blocks + 1 - std::stoi(inside.substr(before_block.size()));
  parameter.lr_scale = static_cast<float>(of_backbone * std::pow(0.8, depth));
  if (is_embedding || inside.ends_with("bias") || inside.contains("norm"))
    parameter.decay_scale = 0;
}

class RfDetr final : public Detector {
 public:
  RfDetr(const Size& size, const DetectorOptions& options)
      : size_(size),
        largest_side_(checked_size(options.sides.back())),
        groups_(settle_groups(options)),
        backbone_(Layers(parameters_), size.side / patch, options.sides, options.device),
        decoder_(Layers(parameters_), size.layers, options.classes, options.sides, options.device) {
    std::ranges::for_each(parameters_, set_rates);
  }

  Parameters& parameters() override { return parameters_; }
  /// They are normalized before they are rounded.
  at::ScalarType precision() override { return at::kFloat; }

  double activations_per_pixel() const override {
    const double of_cell = 25.0 * vit_width * vit_blocks;
    const double of_query = 36.0 * memory_width * static_cast<double>(size_.layers + 1);
    return of_cell / (patch * patch) +
           of_query * groups_ * group_queries / std::pow(largest_side_, 2);
  }

  Habits habits() const override {
    return {.fit = data::Fit::stretch,
            .kept = {.least_share = 0, .least_pixels = 1, .most = group_queries},
            .repeats_objects = false,
            .warning_without_weights =
                "RF-DETR needs pretraining and learns little from random weights. Set weights to "
                "hub:coco, or to hub:facebook/dinov2-small for the backbone alone."};
  }

  Transfer take_over(data::TensorFile& weights,
                     const std::vector<std::string>& classes) const override {
    return convert(weights, size_.side / patch, classes);
  }

  /// A list of logits and boxes. The proposals follow the layers, in the same tensors if they fit.
  Tree forward(const at::Tensor& images) override {
    const auto [layers, proposals] = decoder_(backbone_(images), groups_);
    if (layers.boxes.size(3) != proposals.boxes.size(3)) {
      return Tree::list({Tree::list({layers.logits, layers.boxes}),
                         Tree::list({proposals.logits, proposals.boxes})});
    }
    const profile::Scope scope("transformer");
    return Tree::list({Tree::list(
        {at::cat({layers.logits, proposals.logits}), at::cat({layers.boxes, proposals.boxes})})});
  }

  at::Tensor loss(const Tree& outputs, const at::Tensor& rows) override {
    const Targets targets(rows, largest_side_);
    std::vector<at::Tensor> parts;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const LossTerms terms =
          loss_terms({outputs[index][0].tensor(), outputs[index][1].tensor()}, targets);
      parts.insert(parts.end(), {terms.classes, terms.distance, terms.overlap});
    }
    return at::cat(parts).sum();
  }

  Tree predict(const at::Tensor& images) override {
    const Guesses all = decoder_(backbone_(images), 1).layers;
    const std::vector<at::Tensor> box = (all.boxes[-1].squeeze(1) * images.size(2)).chunk(2, 2);
    // The last logit stands for no class.
    return Tree::map({{"boxes", at::cat({box[0] - box[1] / 2, box[0] + box[1] / 2}, 2)},
                      {"scores", all.logits[-1].squeeze(1).slice(2, 0, -1).sigmoid()}});
  }

 private:
  Size size_;
  int64_t largest_side_, groups_;
  Parameters parameters_;
  Backbone backbone_;
  Decoder decoder_;
};

Model model_of(const Size& size) {
  const std::string release = "LibreRFDETR" + size.letter;
  Model model = detection_model("rfdetr-" + size.letter, [size](const DetectorOptions& options) {
    return std::make_unique<RfDetr>(size, options);
  });
  model.defaults.insert({{"image_size", std::to_string(size.side)},
                         {"multi_scale", "160"},
                         {"plain_epochs", "0"},
                         {"epochs", "100"},
                         {"batch", "4"},
                         {"accumulate", "4"},
                         {"lr", "0.0001"},
                         {"weight_decay", "0.0001"},
                         {"clip", "0.1"},
                         {"ema", "0.993"},
                         {"ema_ramp", "100"},
                         {"schedule", "constant"},
                         {"warmup_steps", "0"},
                         // Each of the eleven sizes warms up by itself.
                         {"graph_warmup", "1"},
                         {"eval_epochs", "1"},
                         {"architecture.groups", std::to_string(all_groups)}});
  model.published = {
      {std::string(run::published_weights), {"LibreYOLO/" + release, release + ".pt"}},
      {"hub:facebook/dinov2-small", {"facebook/dinov2-small", "model.safetensors"}}};
  return model;
}

}  // namespace

std::vector<Model> sizes() {
  return {model_of({"n", 384, 2}), model_of({"s", 512, 3}), model_of({"m", 576, 4}),
          model_of({"l", 704, 4})};
}

}  // namespace reprise::models::rfdetr
