#include <ATen/ATen.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/autograd.h>

#include "data/detection/dataset.h"
#include "data/image.h"
#include "data/weights.h"
#include "engine_support/harness.h"
#include "models/detection/augment.h"
#include "models/yolo9/network.h"
#include "ops/compose.h"
#include "train/checkpoints.h"
#include "train/inference.h"

namespace reprise::testing {
namespace {

class Yolo9 : public OnDevice {
 protected:
  static run::Settings shapes(const run::Settings& changes = {}) {
    return run::overlay({{"model", "yolo9-t"},
                         {"data", "builtin:shapes"},
                         {"image_size", "64"},
                         {"batch", "4"},
                         {"steps", "6"},
                         {"plain_epochs", "0.02"}},
                        changes);
  }

  static double relative_gap(const at::Tensor& ours, const at::Tensor& exact) {
    return ((ours.to(exact.options()) - exact).norm() / exact.norm()).item<double>();
  }

  /// What tests/reference/yolo9.py calls results.
  std::map<std::string, at::Tensor> results_of(const data::TensorFile& weights,
                                               const std::map<std::string, at::Tensor>& batch) {
    const auto device = open_device();
    const at::Tensor images =
        batch.at("images").to(device->where()).contiguous(at::MemoryFormat::ChannelsLast);
    const at::Tensor targets = batch.at("targets").to(device->where());
    std::map<std::string, double> open;
    const auto detector = models::find_model(weights.metadata.at("model"))
                              .make_detector({3, 160, device->where(), open, &weights});
    std::map<std::string, at::Tensor> trained;
    std::map<std::string, at::Tensor> buffers;
    for (models::Parameter& parameter : detector->parameters()) {
      const at::Tensor& stored = weights.tensors.at(parameter.parts[0].name);
      const bool is_trained = parameter.role == models::Parameter::Role::trained;
      parameter.tensor =
          stored.to(images.options(), false, /*copy=*/true).requires_grad_(is_trained);
      (is_trained ? trained : buffers)[parameter.parts[0].name] = parameter.tensor;
    }
    const graph::Tree outputs = detector->forward(images);
    const models::yolo9::Logits logits{outputs[0].tensor(), outputs[1].tensor()};
    EXPECT_TRUE(detector->loss(outputs, targets[2].expand_as(targets)).isfinite().item<bool>())
        << "without any box";
    const at::Tensor terms = ops::anchor_losses(logits.distances, logits.classes, targets,
                                                {160, models::yolo9::strides, device->where()});
    torch::autograd::backward({detector->loss(outputs, targets)});
    const auto joined = [](const std::map<std::string, at::Tensor>& named) {
      std::vector<at::Tensor> parts;
      parts.reserve(named.size());
      for (const auto& [name, tensor] : named)
        parts.push_back((tensor.requires_grad() ? tensor.grad() : tensor).flatten());
      return at::cat(parts);
    };
    return {{"outputs", at::cat({logits.distances.flatten(2), logits.classes}, 2)},
            {"box", 7.5 * terms[0]},
            {"cls", 0.5 * terms[1]},
            {"dfl", 1.5 * terms[2]},
            {"gradients", joined(trained)},
            {"buffers", joined(buffers)}};
  }

  void expect_matches_libreyolo(const std::string& size) {
    const TempFolder folder;
    const Process::Result made = run_reference("yolo9.py", {"step", folder.path(), size});
    ASSERT_EQ(made.status, 0) << made.err;
    const data::TensorFile weights = data::read_weights(folder / "model.pt");
    EXPECT_EQ(weights.metadata.at("classes"), "circle\nsquare\ntriangle\n");
    const auto exact = data::read_safetensors(folder / "Double").tensors;
    const auto rounded = data::read_safetensors(folder / "Float").tensors;
    for (const auto& [name, ours] : results_of(weights, exact))
      EXPECT_LT(relative_gap(ours, exact.at(name)), 1e-5) << size << name;
    // In fp32 a net this deep loses more than 1e-4 to rounding, in LibreYOLO too.
    for (const auto& [name, ours] : results_of(weights, rounded)) {
      const double their_rounding = relative_gap(rounded.at(name), exact.at(name));
      EXPECT_LT(relative_gap(ours, exact.at(name)), std::max(1e-4, 20 * their_rounding))
          << size << name;
    }
  }
};

TEST_P(Yolo9, OutputsLossesAndGradientsMatchLibreyolo) {
  REQUIRE_REFERENCE_PYTHON();
  for (const char* size : {"t", "s", "m", "c"}) expect_matches_libreyolo(size);
}

TEST_P(Yolo9, EveryTierAndStreamingEqualEager) {
  const Trained eager = train_eagerly({shapes()});
  for (const run::Settings& way : std::vector<run::Settings>{
           {{"cuda_graph", "on"}}, {{"cuda_graph", "network"}}, {{"residency", "streamed"}}}) {
    const Trained run = train({shapes(way)});
    EXPECT_EQ(run.count(run::StepMode::replay), 3);
    EXPECT_TRUE(identical(run, eager));
  }
}

TEST_P(Yolo9, BatchesThatTravelDuringEarlierStepsArriveWhole) {
  const run::Settings large = shapes({{"image_size", "160"}, {"steps", on_gpu() ? "40" : "2"}});
  EXPECT_TRUE(identical(train({run::overlay(large, {{"residency", "streamed"}})}), train({large})));
}

TEST_P(Yolo9, AugmentedBoxesStayOnTheirObjects) {
  const auto device = open_device();
  const TempFolder folder;
  const at::Tensor image = at::zeros({60, 90, 3}, at::kByte);
  image.slice(0, 12, 30).slice(1, 9, 45).fill_(255);
  data::write_jpeg(folder / "a.jpg", image);
  std::vector<run::Picture> pictures = {
      {.file = folder / "a.jpg", .truth = {{2, 0.1, 0.2, 0.5, 0.5}}}};
  const data::ImageStore store(pictures, 128, {});
  const models::Augmenter augmenter(pictures, store);
  data::Random random(5);
  int boxes = 0;
  for (int round = 0; round < 40; ++round) {
    ops::Composition plan = augmenter.varied(0, round % 2 == 0, random);
    const at::Tensor plans = at::from_blob(&plan, {1, ops::floats_in<ops::Composition>});
    const at::Tensor pixels =
        ops::compose(store.pixels().to(device->where()), plans.to(device->where()), at::kFloat)
            .cpu();
    EXPECT_TRUE(pixels.allclose(ops::compose(store.pixels(), plans, at::kFloat), 0, 1e-3));
    std::vector<std::array<float, 5>> rows(augmenter.most_boxes(true));
    augmenter.write_targets(plan, rows);
    const at::Tensor bright = pixels[0].amax(0) > 0.75;
    for (const auto& [label, left, top, right, bottom] : rows) {
      if (label < 0) continue;
      const auto part = [&, l = left, t = top, r = right, b = bottom](float margin) {
        const auto edge = [](float value) { return std::max(std::lround(value), 0L); };
        return bright.slice(0, edge(t - margin), edge(b + margin))
            .slice(1, edge(l - margin), edge(r + margin));
      };
      EXPECT_TRUE(part(-2).all().item<bool>());
      EXPECT_EQ(part(2).sum().item<int>(), part(4).sum().item<int>());
      ++boxes;
    }
  }
  EXPECT_GT(boxes, 40);
}

TEST_P(Yolo9, WeightsForOtherClassesKeepAllButTheLastLayers) {
  const Trained source = train({shapes({{"steps", "1"}})});
  data::TensorFile weights = data::read_weights(source.folder->path());
  weights.metadata["classes"] = "a\nb\nc\n";
  weights.tensors.at("head.cv3.0.2.bias") = at::ones({3});
  data::write_libreyolo(*source.folder / "other.pt", weights);
  const Trained run =
      train({shapes({{"steps", "1"}, {"lr", "0"}, {"weights", *source.folder / "other.pt"}})});
  EXPECT_THAT(run.history.notices.at(0).message, ::testing::HasSubstr("other classes"));
  EXPECT_TRUE(run.checkpoint.at("head.cv3.0.1.conv.weight")
                  .equal(weights.tensors.at("head.cv3.0.1.conv.weight")));
  EXPECT_LT(run.checkpoint.at("head.cv3.0.2.bias").max().item<float>(), -5);
}

TEST_P(Yolo9, LearnsShapesAndLibreyoloFindsTheSameBoxesWithTheExport) {
  REQUIRE_REFERENCE_PYTHON();
  const Trained run = train({shapes({{"image_size", "96"},
                                     {"batch", "8"},
                                     {"steps", "400"},
                                     {"warmup_steps", "50"},
                                     {"plain_epochs", "3"},
                                     {"deterministic", "false"},
                                     {"cuda_graph", on_gpu() ? "on" : "off"}})});
  EXPECT_GT(run.history.evaluations.back().metrics.at("map50"), 0.5);
  const std::string device = on_gpu() ? "cuda" : "cpu";
  const run::Detections scored = train::detect(
      {.weights = run.folder->path(), .data = "builtin:shapes", .device = device}, {});
  EXPECT_NEAR(scored.metrics.at("map50"), run.history.evaluations.back().metrics.at("map50"), 0.05);

  // At the network's own size, so that the two libraries' resizing plays no part.
  const std::string image = *run.folder / "image.jpg";
  data::write_jpeg(
      image, data::fitted(data::read_image(scored.pictures.front().file), 96).slice(0, 0, 80));
  train::export_weights(run.folder->path(), *run.folder / "model.pt");
  const Process::Result theirs =
      run_reference("yolo9.py", {"predict", *run.folder / "model.pt", image});
  ASSERT_EQ(theirs.status, 0) << theirs.err;
  const auto expected = nlohmann::json::parse(theirs.out).get<std::vector<std::vector<float>>>();
  const std::vector<run::Box> found = train::detect({.weights = *run.folder / "model.pt",
                                                     .images = image,
                                                     .device = device,
                                                     .confidence = 0.25,
                                                     .overlap = 0.45},
                                                    {})
                                          .pictures.at(0)
                                          .found;
  ASSERT_FALSE(found.empty());
  ASSERT_EQ(found.size(), expected.size());
  for (size_t index = 0; index < found.size(); ++index) {
    const run::Box& box = found[index];
    EXPECT_THAT((std::vector<float>{box.left * 96, box.top * 80, box.right * 96, box.bottom * 80,
                                    box.score, static_cast<float>(box.label)}),
                ::testing::Pointwise(::testing::FloatNear(0.01), expected[index]));
  }
}

RUN_ON_BOTH_DEVICES(Yolo9);

}  // namespace
}  // namespace reprise::testing
