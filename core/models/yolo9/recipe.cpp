#include "models/yolo9/recipe.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/tensor.h>

#include "base/error.h"
#include "data/weights.h"
#include "models/detection/recipe.h"
#include "models/yolo9/network.h"
#include "profile/scope.h"

namespace reprise::models::yolo9 {
namespace {

/// Of boxes, classes and distributions.
constexpr std::array loss_weights = {7.5F, 0.5F, 1.5F};

/// Weights keep the width of their class towers when their classes change.
int64_t settle_class_width(const Widths& widths, const DetectorOptions& options) {
  double& width = options.architecture["class_width"];
  const std::string telling = "head.cv3.0.0.bn.weight";
  if (width == 0 && options.weights && options.weights->tensors.contains(telling)) {
    width = static_cast<double>(options.weights->tensors.at(telling).numel());
  }
  if (width == 0)
    width = static_cast<double>(
        std::max(widths.upward[1].outputs, std::min<int64_t>(options.classes, 100)));
  if (width < 1 || width > 4096)
    throw InputError("architecture.class_width: {} is not from 1 to 4096", width);
  return static_cast<int64_t>(width);
}

class Yolo9 final : public Detector {
 public:
  Yolo9(const Widths& widths, const DetectorOptions& options)
      : network_(widths, options.classes, settle_class_width(widths, options)),
        anchors_(checked_size(options.image_size), strides, options.device),
        loss_weights_(at::tensor(loss_weights).to(options.device)) {
    if (options.sides.size() > 1) throw InputError("multi_scale: YOLO9 trains at one size");
  }

  Parameters& parameters() override { return network_.parameters(); }
  /// A step needs each convolution's result up to four times: raw, activated, joined and as a
  /// gradient.
  double activations_per_pixel() const override { return 4 * network_.values_per_pixel(); }

  Transfer take_over(data::TensorFile& weights,
                     const std::vector<std::string>& classes) const override {
    if (data::classes_of(weights) == classes) return {};
    return {
        [](const std::string& tensor) {
          return tensor.starts_with("head.cv3.") && tensor.substr(10).starts_with(".2.");
        },
        "The weights are for other classes, so the layers that tell classes apart start afresh."};
  }

  Tree forward(const at::Tensor& images) override {
    const Logits logits = network_.run(images, true);
    return Tree::list({logits.distances, logits.classes});
  }

  at::Tensor loss(const Tree& outputs, const at::Tensor& targets) override {
    const profile::Scope scope("criterion");
    const at::Tensor terms =
        ops::anchor_losses(outputs[0].tensor(), outputs[1].tensor(), targets, anchors_);
    return (terms * loss_weights_).sum();
  }

  Tree predict(const at::Tensor& images) override {
    const Logits logits = network_.run(images, false);
    return Tree::map({{"boxes", ops::anchor_boxes(logits.distances, anchors_)},
                      {"scores", logits.classes.sigmoid()}});
  }

 private:
  Network network_;
  ops::Anchors anchors_;
  at::Tensor loss_weights_;
};

Model size_of(const std::string& letter, const Widths& widths) {
  const std::string release = "LibreYOLO9" + letter;
  Model model = detection_model("yolo9-" + letter, [widths](const DetectorOptions& options) {
    return std::make_unique<Yolo9>(widths, options);
  });
  model.defaults.insert({{"epochs", "300"},
                         {"batch", "0"},
                         {"optimizer", "nesterov"},
                         {"lr", "0.01"},
                         {"momentum", "0.937"},
                         {"weight_decay", "0.0005"},
                         {"ema", "0.9999"},
                         {"warmup_epochs", "3"},
                         {"warmup_steps", "0"},
                         {"warmup_momentum", "0.8"},
                         {"decay_share", "1"},
                         {"lr_floor", "0.01"},
                         {"eval_epochs", "10"},
                         {"architecture.class_width", "0"}});
  model.tuning = {{"epochs", "50"}, {"plain_epochs", "10"}, {"eval_epochs", "1"}};
  model.published = {
      {std::string(run::published_weights), {"LibreYOLO/" + release, release + ".pt"}}};
  return model;
}

}  // namespace

std::vector<Model> sizes() {
  // clang-format off
  return {
    size_of("t", {16, {{{32, 32, 32}, {64, 64, 64}, {96, 96, 96}, {128, 128, 128}}},
                  {{{0, 96, 96}, {0, 64, 64}}}, {{{48, 96, 96}, {64, 128, 128}}}, 3, true, false}),
    size_of("s", {32, {{{64, 64, 64}, {128, 128, 128}, {192, 192, 192}, {256, 256, 256}}},
                  {{{0, 192, 192}, {0, 128, 128}}}, {{{96, 192, 192}, {128, 256, 256}}}, 3, true, false}),
    size_of("m", {32, {{{64, 128, 128}, {240, 240, 240}, {360, 360, 360}, {480, 480, 480}}},
                  {{{0, 360, 360}, {0, 240, 240}}}, {{{184, 360, 360}, {240, 480, 480}}}, 1, false, false}),
    size_of("c", {64, {{{128, 128, 256}, {256, 256, 512}, {512, 512, 512}, {512, 512, 512}}},
                  {{{0, 512, 512}, {0, 256, 256}}}, {{{256, 512, 512}, {512, 512, 512}}}, 1, false, true})};
  // clang-format on
}

}  // namespace reprise::models::yolo9
