#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/autograd.h>

#include "data/image.h"
#include "data/weights.h"
#include "engine_support/harness.h"
#include "graph/operator_hook.h"
#include "models/rfdetr/backbone.h"
#include "models/rfdetr/loss.h"
#include "models/rfdetr/transfer.h"
#include "train/checkpoints.h"
#include "train/compare.h"
#include "train/inference.h"
#include "train/schedule.h"

namespace reprise::testing {
namespace {

namespace rfdetr = models::rfdetr;
using Named = std::map<std::string, at::Tensor>;
using ::testing::HasSubstr;

/// Rounding may order two cells that score nearly alike either way, and all that follows depends on
/// the order. So once the network's choice has proved as good as `chosen`, that replaces it.
void choose_as_reference(const graph::OperatorCall& call, const at::Tensor& chosen) {
  if (call.op.operator_name().name != "aten::topk") return call.proceed();
  const at::Tensor scores = call.arguments()[0].toTensor();
  call.proceed();
  EXPECT_TRUE(call.results()[0].toTensor().allclose(scores.gather(2, chosen), 0, 1e-3));
  call.results()[1].toTensor().copy_(chosen);
}

/// Under the names that tests/reference/rfdetr.py gives them.
Named training_results(models::Detector& detector, const Named& given) {
  const at::Tensor& rows = given.at("targets");
  const graph::Tree outputs = detector.forward(given.at("images"));
  EXPECT_GT(detector.loss(outputs, rows[0][-1].expand_as(rows)).item<float>(), 0) << "no boxes";
  const rfdetr::Targets targets(rows, given.at("images").size(2));
  Named results;
  for (size_t part = 0, level = 0; part < outputs.size(); ++part) {
    const rfdetr::Guesses guesses{outputs[part][0].tensor(), outputs[part][1].tensor()};
    const rfdetr::LossTerms terms = rfdetr::loss_terms(guesses, targets);
    const at::Tensor matched = rfdetr::match(guesses, targets).unsqueeze(3);
    const at::Tensor costs =
        rfdetr::matching_costs(guesses, targets).gather(3, matched.clamp_min(0)) * (matched >= 0);
    const Named by_level = {{"logits", guesses.logits.flatten(2, 3)},
                            {"boxes", guesses.boxes.flatten(2, 3)},
                            {"cost", costs.flatten(1).sum(1)},
                            {"ce", terms.classes},
                            {"bbox", terms.distance},
                            {"giou", terms.overlap}};
    for (int64_t at = 0; at < costs.size(0); ++at, ++level) {
      for (const auto& [name, all] : by_level) results[fmt::format("{}.{}", name, level)] = all[at];
    }
  }
  torch::autograd::backward({detector.loss(outputs, rows)});
  for (const models::Parameter& parameter : detector.parameters()) {
    if (!parameter.tensor.grad().defined()) continue;
    int64_t first = 0;
    for (const models::Parameter::Part& part : parameter.parts) {
      results[part.name] = parameter.tensor.grad().narrow(0, first, part.shape[0]);
      first += part.shape[0];
    }
  }
  return results;
}

Named predicted_results(models::Detector& detector, const Named& given) {
  const at::NoGradGuard no_gradients;
  const graph::Tree found = detector.predict(given.at("images"));
  return {{"boxes", found["boxes"].tensor()}, {"scores", found["scores"].tensor()}};
}

/// Outputs and losses to 1e-3 each, and so the gradients together. One of them alone may be further
/// off where rounding puts a sampled point into the next cell or a ReLU on its other side.
void expect_close(const Named& ours, const Named& theirs, const std::string& title) {
  std::pair<double, std::string> worst;
  double gradient_gap = 0;
  double gradient_norm = 0;
  for (const auto& [key, tensor] : ours) {
    // The biases of keys have no gradient but for rounding.
    if (key.ends_with("key.bias")) continue;
    const auto gap = (tensor - theirs.at(key)).norm().item<double>();
    const auto norm = theirs.at(key).norm().item<double>();
    const bool is_gradient =
        key.starts_with("backbone.") || key.ends_with("weight") || key.ends_with("bias");
    EXPECT_LT(gap / norm, is_gradient ? 1e-2 : 1e-3) << title << ' ' << key;
    worst = std::max(worst, {gap / norm, key});
    if (!is_gradient) continue;
    gradient_gap = std::hypot(gradient_gap, gap);
    gradient_norm = std::hypot(gradient_norm, norm);
  }
  EXPECT_LE(gradient_gap, 1e-3 * gradient_norm) << title;
  fmt::print("{}: the largest gap is {:.1e}, in {}\n", title, worst.first, worst.second);
}

class RfDetr : public OnDevice {
 protected:
  RfDetr() {
    const at::Tensor image = at::zeros({120, 200, 3}, at::kByte);
    image.slice(0, 24, 60).slice(1, 20, 100).fill_(255);
    white_box_.write("classes.txt", "Dog\ntraffic_light\n");
    for (const std::string split : {"train", "val"}) {
      white_box_.write(split + "/a.txt", "0 0.3 0.35 0.4 0.3\n");
      data::write_jpeg(white_box_ / (split + "/a.jpg"), image);
    }
  }

  /// As small as a CPU needs it.
  run::Settings tiny(const run::Settings& changes = {}) const {
    return run::overlay({{"model", "rfdetr-n"},
                         {"data", white_box_.path()},
                         {"image_size", "64"},
                         {"multi_scale", "32"},
                         {"architecture.groups", "2"},
                         {"batch", "1"},
                         {"accumulate", "2"},
                         {"steps", "1"}},
                        changes);
  }

  static run::Settings full(const run::Settings& changes = {}) {
    return run::overlay(
        {{"model", "rfdetr-n"}, {"data", "builtin:shapes"}, {"precision", "bf16"}, {"steps", "1"}},
        changes);
  }

  /// Returns what the reference says of each parameter.
  nlohmann::json expect_matches_libreyolo(const std::string& size,
                                          const std::vector<std::string>& cases) const {
    const TempFolder folder;
    std::vector<std::string> arguments = {"compute", folder.path(), size};
    arguments.insert(arguments.end(), cases.begin(), cases.end());
    const Process::Result made = run_reference("rfdetr.py", arguments);
    EXPECT_EQ(made.status, 0) << made.err;
    const data::TensorFile weights = data::read_weights(folder / "model.pt");
    const auto device = open_device();
    at::globalContext().setAllowTF32CuDNN(false);
    for (const std::string& name : cases) {
      Named theirs = data::read_safetensors(folder / name).tensors;
      for (auto& [key, tensor] : theirs) tensor = tensor.to(device->where());
      std::map<std::string, double> open;
      const auto detector =
          models::find_model(weights.metadata.at("model"))
              .make_detector({3, theirs.at("images").size(2), device->where(), open});
      train::Store store(detector->parameters(), *device, at::kFloat, {.optimizer = "sgd"});
      train::load_weights(store, weights, "model.pt");
      const bool trains = name.starts_with("train");
      const Named ours = [&] {
        const graph::OperatorHook hook(
            [&](const auto& call) { choose_as_reference(call, theirs.at("chosen")); });
        return (trains ? training_results : predicted_results)(*detector, theirs);
      }();
      EXPECT_EQ(ours.size(), theirs.size() - (trains ? 3 : 2));
      expect_close(ours, theirs, fmt::format("{} {}", size, name));
    }
    at::globalContext().setAllowTF32CuDNN(true);
    return nlohmann::json::parse(made.out);
  }

  void expect_same_boxes(const std::string& weights, const std::string& image,
                         const std::vector<std::vector<float>>& expected) const {
    const std::vector<run::Box> found =
        train::detect({.weights = weights, .images = image, .device = "cpu"}, {})
            .pictures.at(0)
            .found;
    ASSERT_EQ(expected.size(), 10);
    EXPECT_EQ(found.size(), 300);
    for (size_t index = 0; index < expected.size(); ++index) {
      const run::Box& box = found.at(index);
      const std::vector<float>& theirs = expected[index];
      const auto share = [&](int edge) {
        return std::clamp(theirs[edge] / (edge % 2 == 0 ? 768 : 384), 0.0F, 1.0F);
      };
      EXPECT_THAT((std::vector{box.left, box.top, box.right, box.bottom, box.score}),
                  ::testing::Pointwise(::testing::FloatNear(1e-3),
                                       {share(0), share(1), share(2), share(3), theirs[4]}));
      EXPECT_EQ(box.label, theirs[5]);
    }
  }

 private:
  TempFolder white_box_;
};

TEST(RfDetrSizes, HaveTheReferencesParameterCounts) {
  for (const auto& [size, count] : std::map<std::string, int64_t>{
           {"n", 30'431'318}, {"s", 32'075'190}, {"m", 33'651'478}, {"l", 33'897'238}})
    EXPECT_EQ(models::find_model("rfdetr-" + size).count_parameters(), count);
}

TEST_P(RfDetr, OutputsLossesGradientsRatesAndFirstWeightsMatchLibreyolo) {
  REQUIRE_REFERENCE_PYTHON();
  // At 224 pixels there are fewer cells than queries.
  const nlohmann::json recipe =
      expect_matches_libreyolo("n", {"train-2-288", "train-1-224", "predict-1-384"});
  std::map<std::string, double> open;
  const auto detector = models::find_model("rfdetr-n").make_detector({3, 384, at::kCPU, open});
  at::Generator random = at::detail::createCPUGenerator(0);
  Named drawn;
  for (const models::Parameter& parameter : detector->parameters()) {
    for (const models::Parameter::Part& part : parameter.parts) {
      const std::array<double, 4> theirs = recipe.at(part.name);
      EXPECT_NEAR(parameter.lr_scale, theirs[0], 1e-6) << part.name;
      EXPECT_EQ(parameter.decay_scale, theirs[1]) << part.name;
      at::Tensor& values = drawn[part.name] = at::empty(part.shape);
      part.initialize(values, random);
      const double chance = 6 * theirs[3] / std::sqrt(part.size()) + 1e-6;
      EXPECT_NEAR(values.mean().item<double>(), theirs[2], chance) << part.name;
      // PyTorch's truncated normal now and then puts a value at its bound, 100 deviations out.
      EXPECT_NEAR(values.std().item<double>(), theirs[3], chance + 0.03 * theirs[3]) << part.name;
    }
  }
  EXPECT_TRUE(drawn.at("transformer.enc_out_bbox_embed.7.layers.1.weight")
                  .equal(drawn.at("bbox_embed.layers.1.weight")));
}

TEST_P(RfDetr, TheLargestSizeMatchesLibreyoloWhereEdgeCellsProposeNothing) {
  REQUIRE_REFERENCE_PYTHON();
  expect_matches_libreyolo("l", {"predict-1-832"});
}

// Takes minutes on a CPU.
TEST_P(RfDetr, DISABLED_EverySizeTrainsAsInLibreyolo) {
  REQUIRE_REFERENCE_PYTHON();
  for (const auto& [size, side] : {std::pair{"n", "384"}, {"s", "512"}, {"m", "576"}, {"l", "832"}})
    expect_matches_libreyolo(size, {std::string("train-1-") + side});
}

TEST_P(RfDetr, EveryTierEqualsEagerAtEverySize) {
  const int steps = on_gpu() ? 120 : 6;
  const size_t sizes = on_gpu() ? 11 : 2;
  std::vector<double> eager_losses;
  Named eager_state;
  for (const std::string tier : {"off", "on", "network"}) {
    run::Settings settings = on_gpu() ? full() : tiny();
    settings["data"] = "builtin:shapes";
    settings["seed"] = "13";  // It draws each size often enough to replay it.
    settings["cuda_graph"] = tier;
    if (tier == "network") settings["residency"] = "streamed";
    const auto trainer = make_trainer(settings);
    const std::vector<double> losses = run_steps(*trainer, steps);
    if (tier == "off") {
      eager_losses = losses;
      eager_state = trainer->snapshot().state;
      EXPECT_THAT(train::check(*trainer).blockers, ::testing::IsEmpty());
      continue;
    }
    EXPECT_EQ(losses, eager_losses) << tier;
    for (const auto& [kind, buffer] : trainer->store().state())
      EXPECT_TRUE(buffer.cpu().equal(eager_state.at(kind))) << tier << ' ' << kind;
    std::set<std::string> replayed;
    for (const run::Shape& shape : trainer->graphs().shapes()) {
      EXPECT_EQ(shape.state, run::ShapeState::captured) << shape.inputs << shape.reason;
      EXPECT_EQ(shape.eager_calls, 1);
      if (shape.inputs.starts_with("side ") && shape.replays > 1)
        replayed.insert(shape.inputs.substr(0, shape.inputs.find(',')));
    }
    EXPECT_EQ(replayed.size(), sizes) << tier;
  }
}

TEST_P(RfDetr, AllSizesTakeLittleMoreMemoryThanTheLargest) {
  if (!on_gpu()) GTEST_SKIP() << "only a GPU has a pool";
  const auto steady_bytes = [&](const run::Settings& settings) {
    const auto trainer = make_trainer(settings);
    run_steps(*trainer, 120);
    trainer->device().release_cached_memory();
    return static_cast<double>(trainer->device().reserved_bytes());
  };
  const double largest = steady_bytes(full({{"image_size", "544"}, {"multi_scale", "0"}}));
  EXPECT_LT(steady_bytes(full()), 1.2 * largest);
}

TEST_P(RfDetr, BoxesStayOnTheirObjectsAtEverySize) {
  const auto device = open_device();
  const models::Model& model = models::find_model("rfdetr-n");
  run::RunConfig config = run::make_config(model.defaults, tiny({{"image_size", "96"}}));
  const auto recipe = model.make_recipe({config, *device});
  std::vector<int64_t> sides;
  std::set<float> lefts;
  for (int64_t index = 0; index < 60; ++index) {
    const graph::Tree batch = recipe->prepare(
        recipe->batch(index, [](auto shape, auto type) { return at::empty(shape, type); })
            .tensors.transformed([&](const at::Tensor& any) { return any.to(device->where()); }));
    const at::Tensor bright = (batch["images"].tensor()[0][0] > 0.5).nonzero().cpu();
    sides.push_back(batch["images"].tensor().size(2));
    if (bright.numel() == 0) continue;
    const at::Tensor seen = at::cat({bright.amin(0).flip(0), bright.amax(0).flip(0) + 1});
    const at::Tensor box = batch["targets"].tensor()[0][0].slice(0, 1).cpu() * sides.back() / 128;
    EXPECT_LT((seen - box).abs().max().item<float>(), 2) << index;
    lefts.insert(box[0].item<float>());
  }
  EXPECT_GT(lefts.size(), 10);
  EXPECT_THAT(std::set(sides.begin(), sides.end()), ::testing::ElementsAre(64, 96, 128));
  EXPECT_EQ(sides[0], 128);
  for (size_t index = 0; index < sides.size(); index += 2)
    EXPECT_EQ(sides[index], sides[index + 1]);
}

TEST_P(RfDetr, WeightsGoToAndComeFromLibreyoloAndDinov2) {
  REQUIRE_REFERENCE_PYTHON();
  const auto one_step = [&](const std::string& weights) {
    return train({tiny({{"weights", weights},
                        {"lr", "0"},
                        {"ema", "0"},
                        {"optimizer", "sgd"},
                        {"accumulate", "1"},
                        {"architecture.groups", "1"},
                        {"cuda_graph", "off"}})});
  };
  const TempFolder folder;
  const Trained scratch = one_step("");
  EXPECT_THAT(scratch.history.notices.at(0).message, HasSubstr("needs pretraining"));
  data::TensorFile own = data::read_weights(scratch.folder->path());
  own.metadata["image_size"] = "384";
  data::write_libreyolo(folder / "export.pt", own);
  const Process::Result made = run_reference("rfdetr.py", {"exchange", folder.path()});
  ASSERT_EQ(made.status, 0) << made.err;
  const auto boxes = nlohmann::json::parse(made.out);
  for (const std::string name : {"export.pt", "published.pt"})
    expect_same_boxes(folder / name, folder / "image.png", boxes.at(name));

  const Trained tuned = one_step(folder / "published.pt");
  EXPECT_THAT(tuned.history.notices.at(0).message, HasSubstr("know all classes"));
  const std::string head = "transformer.enc_out_class_embed.12.weight";
  const at::Tensor of_coco = data::read_weights(folder / "published.pt").tensors.at(head);
  EXPECT_TRUE(tuned.checkpoint.at(head).equal(of_coco.index({at::tensor({16L, 9L, 80L})})));

  const Trained from_dinov2 = one_step(folder / "dinov2");
  EXPECT_THAT(from_dinov2.history.notices.at(0).message, HasSubstr("starts from DINOv2"));
  Named backbone = data::read_weights(folder / "dinov2").tensors;
  for (const auto& [name, resized] : data::read_safetensors(folder / "positions").tensors)
    backbone.at(name) = resized;
  for (const auto& [name, theirs] : backbone) {
    const at::Tensor& ours = from_dinov2.checkpoint.at(std::string(rfdetr::vit_prefix) + name);
    // A patch of one colour gives what it gave.
    EXPECT_TRUE(theirs.dim() == 4 ? ours.sum({2, 3}).allclose(theirs.sum({2, 3}), 0, 1e-4)
                                  : ours.allclose(theirs, 0, 1e-6))
        << name;
  }
  EXPECT_TRUE(from_dinov2.checkpoint.at(head).equal(scratch.checkpoint.at(head)));
}

TEST(RfDetrWeights, HeadsForUnknownClassesAreRepeatedOrCut) {
  for (const auto& [classes, rows] : std::map<std::vector<std::string>, std::vector<float>>{
           {{"x"}, {0, 1}}, {{"b", "x", "y", "z"}, {0, 1, 2, 0, 1}}, {{"B", "a"}, {1, 0, 2}}}) {
    data::TensorFile weights{{{"class_embed.bias", at::arange(3.0)}}, {{"classes", "a\nb\n"}}};
    rfdetr::convert(weights, 24, classes);
    EXPECT_TRUE(weights.tensors.at("class_embed.bias").equal(at::tensor(rows)));
  }
}

TEST(RfDetrRecipe, KeepsItsRateAndRampsItsAverageAsTheReferenceDoes) {
  const run::RunConfig config =
      run::make_config(models::find_model("rfdetr-n").defaults, {{"steps", "1000"}});
  for (const int64_t step : {0, 99, 999}) {
    const ops::Hyper hyper = train::scheduled(config, config.lr, step);
    EXPECT_FLOAT_EQ(hyper.lr, 1e-4);
    EXPECT_FLOAT_EQ(hyper.ema_decay, 0.993 * (1 - std::exp(-(step + 1) / 100.0)));
  }
}

TEST_P(RfDetr, BadSettingsAndWeightsAreRefusedByName) {
  const TempFolder folder;
  data::write_safetensors(folder / "base", {{{"embeddings.cls_token", at::zeros({1, 1, 768})}}});
  for (const auto& [changes, cause] : std::map<run::Settings, std::string>{
           {{{"multi_scale", "50"}}, "multi_scale: 50 is not a multiple of 32"},
           {{{"image_size", "100"}}, "image_size: 100 is not a multiple of 32"},
           {{{"architecture.groups", "14"}}, "architecture.groups: 14"},
           {{{"weights", "hub:dinov2"}}, "there are hub:coco, hub:facebook/dinov2-small"},
           {{{"weights", folder / "base"}}, "cls_token has the shape [1, 1, 768]"}}) {
    const run::Settings settings = tiny(changes);
    EXPECT_THAT([&] { train({settings}); }, throws<InputError>(cause));
  }
}

RUN_ON_BOTH_DEVICES(RfDetr);

}  // namespace
}  // namespace reprise::testing
