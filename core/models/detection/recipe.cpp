#include "models/detection/recipe.h"

#include <fmt/format.h>

#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "data/detection/dataset.h"
#include "data/detection/scoring.h"
#include "data/parallel.h"
#include "models/detection/augment.h"
#include "models/detection/finder.h"
#include "ops/compose.h"
#include "ops/optimizer.h"
#include "profile/scope.h"

namespace reprise::models {
namespace {

constexpr int64_t usual_images_per_step = 16;
constexpr int64_t steps_at_largest_side = 3;
constexpr size_t pictures_shown = 8;

class DetectionRecipe final : public Recipe {
 public:
  DetectionRecipe(const MakeDetector& make_detector, const RecipeSetup& setup)
      : dataset_(data::open_dataset(setup.config.data, setup.progress)),
        training_(dataset_.splits.at("train")),
        validation_(dataset_.splits.at("val")),
        sides_(sides_around(setup.config.image_size, setup.config.multi_scale)),
        detector_(make_detector({std::ssize(dataset_.classes), setup.config.image_size,
                                 setup.device.where(), setup.config.architecture, setup.weights,
                                 sides_})),
        habits_(detector_->habits()),
        training_store_(training_, sides_.back(), setup.progress, habits_.fit),
        validation_store_(validation_, setup.config.image_size, setup.progress, habits_.fit),
        augmenter_(training_, training_store_, habits_.kept),
        notes_(dataset_.problems) {
    settle_memory(setup.config, setup.device);
    config_ = setup.config;
    if (setup.weights) transfer_ = detector_->take_over(*setup.weights, dataset_.classes);
    const std::string& note =
        config_.weights.empty() ? habits_.warning_without_weights : transfer_.note;
    if (!note.empty()) notes_.push_back(note);
    note_crowded_images();
  }

  Parameters& parameters() override { return detector_->parameters(); }
  std::string unit() const override { return "images"; }
  double batches_per_epoch() const override {
    return static_cast<double>(training_.size()) / static_cast<double>(config_.batch);
  }
  std::vector<std::string> notes() const override { return notes_; }
  bool starts_afresh(const std::string& tensor) const override {
    return transfer_.starts_afresh && transfer_.starts_afresh(tensor);
  }
  int64_t planned_shapes() const override { return std::ssize(sides_); }

  std::string describe_data() const override {
    return fmt::format("{} training and {} validation images, {} classes",
                       format_count(std::ssize(training_)), format_count(std::ssize(validation_)),
                       dataset_.classes.size());
  }

  std::map<std::string, std::string> metadata() const override {
    return {{"classes", fmt::format("{}\n", fmt::join(dataset_.classes, "\n"))},
            {"image_size", std::to_string(config_.image_size)}};
  }

  void set_length(int64_t batches) override {
    if (habits_.fit == data::Fit::stretch) return;
    mosaic_batches_ = batches - std::llround(config_.plain_epochs * batches_per_epoch());
    target_rows_ = augmenter_.most_boxes(mosaic_batches_ > 0);
  }

  Batch batch(int64_t index, const Staging& staging) override {
    const at::Tensor plans = staging({config_.batch, ops::floats_in<ops::Composition>}, at::kFloat);
    const at::Tensor targets = staging({config_.batch, target_rows_, 5}, at::kFloat);
    const std::span rows(ops::structs_in<std::array<float, 5>>(targets),
                         config_.batch * target_rows_);
    const std::span compositions(ops::structs_in<ops::Composition>(plans), config_.batch);
    const int64_t side = side_of(index);
    const float shrinking = static_cast<float>(sides_.back()) / static_cast<float>(side);
    for (int64_t row = 0; row < config_.batch; ++row) {
      const uint64_t sample = index * config_.batch + row;
      const uint64_t epoch_seed = data::mix(config_.seed, sample / training_.size());
      data::Random random(data::mix(epoch_seed, sample));
      const auto image = static_cast<int64_t>(
          data::shuffled(sample % training_.size(), training_.size(), epoch_seed));
      ops::Composition& plan = compositions[row];
      plan = habits_.fit == data::Fit::stretch
                 ? augmenter_.cropped(image, random)
                 : augmenter_.varied(image, index < mosaic_batches_, random);
      augmenter_.write_targets(plan, rows.subspan(row * target_rows_, target_rows_));
      plan.step_x *= shrinking;
      plan.step_y *= shrinking;
    }
    const at::Tensor pixels = is_streamed_ ? gather_pixels(compositions, staging) : at::Tensor();
    return {Tree::map({{"plans", plans},
                       {"targets", targets},
                       {"pixels", pixels},
                       {"side", Tree::value(side)}}),
            config_.batch};
  }

  Tree prepare(const Tree& batch) override {
    const profile::Scope scope("augment");
    const at::Tensor& pixels = is_streamed_ ? batch["pixels"].tensor() : training_store_.pixels();
    return Tree::map(
        {{"images", ops::compose(pixels, batch["plans"].tensor(), detector_->precision(),
                                 std::get<int64_t>(batch["side"].leaf()))},
         {"targets", batch["targets"]}});
  }

  Tree forward(const Tree& batch) override { return detector_->forward(batch["images"].tensor()); }
  at::Tensor loss(const Tree& outputs, const Tree& batch) override {
    return detector_->loss(outputs, batch["targets"].tensor());
  }

  Evaluation evaluate(const Repeat& repeat) override {
    find_boxes(*detector_, validation_store_, validation_, {.batch = 2 * config_.batch}, repeat);
    Evaluation evaluation{data::average_precisions(validation_, dataset_.classes)};
    evaluation.score = evaluation.metrics.at("map50_95");
    const size_t count = std::min(pictures_shown, validation_.size());
    for (size_t index = 0; index < count; ++index) {
      run::Picture& shown =
          evaluation.pictures.emplace_back(validation_[index * validation_.size() / count]);
      std::erase_if(shown.found, [](const run::Box& box) { return box.score < 0.25; });
      shown.truth.clear();
    }
    return evaluation;
  }

 private:
  /// The step comes first; the images stay on the device if there is room beside it.
  void settle_memory(run::RunConfig& config, graph::Device& device) {
    const bool is_gpu = !device.where().is_cpu();
    const double value_bytes =
        config.precision == "fp32" || (config.precision == "auto" && !is_gpu) ? 4 : 2;
    const double image_bytes =
        detector_->activations_per_pixel() * value_bytes * std::pow(sides_.back(), 2);
    // Weights, their gradients and the optimizer take 22 bytes a parameter.
    const double room =
        0.8 * static_cast<double>(device.free_bytes() - 22 * count_trained(parameters()));
    if (config.batch == 0) {
      config.batch = usual_images_per_step;
      for (; config.batch > 1 && config.batch * image_bytes > room; config.batch /= 2)
        config.accumulate *= 2;
    }
    const auto set_bytes = static_cast<double>(training_store_.pixels().nbytes());
    const bool fits = !is_gpu || set_bytes < room - config.batch * image_bytes;
    is_streamed_ = config.residency == "auto" ? !fits : config.residency == "streamed";
    if (!is_streamed_) training_store_.move_to(device.where());
    if (is_streamed_)
      notes_.push_back(fmt::format("The {} of images are streamed from the host.",
                                   format_bytes(std::llround(set_bytes))));
  }

  void note_crowded_images() {
    const size_t most = habits_.kept.most;
    const auto crowded = std::ranges::count_if(
        training_, [&](const run::Picture& picture) { return picture.truth.size() > most; });
    if (crowded > 0)
      notes_.push_back(fmt::format(
          "Only the first {} boxes of an image are trained on; {} of the images have more.", most,
          format_count(crowded)));
  }

  /// The largest comes first: the graphs of the others then fit into its memory, and a lack of
  /// memory shows at once.
  int64_t side_of(int64_t index) const {
    const int64_t step = index / config_.accumulate;
    if (step < steps_at_largest_side) return sides_.back();
    return sides_[data::Random(data::mix(~config_.seed, step)).below(sides_.size())];
  }

  /// Copies the images that the plans use, and makes the plans refer to the copies.
  at::Tensor gather_pixels(std::span<ops::Composition> plans, const Staging& staging) const {
    const int64_t side = sides_.back();
    const int64_t tiles = mosaic_batches_ > 0 ? 4 : 1;
    at::Tensor pixels = staging({std::ssize(plans) * tiles, side, side, 3}, at::kByte);
    const uint8_t* stored = training_store_.pixels().const_data_ptr<uint8_t>();
    data::for_each_in_parallel(pixels.size(0), [&](int64_t slot) {
      ops::Composition::Tile& tile = plans[slot / tiles].tiles[slot % tiles];
      std::memcpy(pixels.data_ptr<uint8_t>() + slot * pixels.stride(0),
                  stored + static_cast<int64_t>(tile.image) * pixels.stride(0),
                  static_cast<size_t>(tile.height) * side * 3);
      tile.image = static_cast<float>(slot);
    });
    return pixels;
  }

  data::Dataset dataset_;
  std::vector<run::Picture>& training_;
  std::vector<run::Picture>& validation_;
  std::vector<int64_t> sides_;
  std::unique_ptr<Detector> detector_;
  Habits habits_;
  data::ImageStore training_store_, validation_store_;
  Augmenter augmenter_;
  std::vector<std::string> notes_;
  run::RunConfig config_;
  bool is_streamed_ = false;
  Transfer transfer_;
  int64_t mosaic_batches_ = 0;
  int64_t target_rows_ = augmenter_.most_boxes(false);
};

}  // namespace

Model detection_model(const std::string& name, const MakeDetector& make_detector) {
  return {.name = name,
          .defaults = {{"model", name}},
          .count_parameters =
              [make_detector] {
                std::map<std::string, double> open;
                return count_trained(make_detector({80, 64, at::kCPU, open})->parameters());
              },
          .make_recipe =
              [make_detector](const RecipeSetup& setup) {
                return std::make_unique<DetectionRecipe>(make_detector, setup);
              },
          .make_detector = make_detector};
}

}  // namespace reprise::models
