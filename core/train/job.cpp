#include "train/job.h"

#include "run/run_folder.h"
#include "train/compare.h"
#include "train/loop.h"

namespace reprise::train {
namespace {

std::string precision_on(const graph::Device& device, const std::string& wanted) {
  const at::ScalarType best = device.best_precision();
  if (wanted == "bf16" && best == at::kHalf) {
    throw InputError("precision: the {} has no bf16; use fp16", device.name());
  }
  if (wanted != "auto") return wanted;
  return best == at::kBFloat16 ? "bf16" : best == at::kHalf ? "fp16" : "fp32";
}

std::string explain(const std::exception& error, graph::Device& device) {
  std::string message = graph::brief_message(error);
  if (device.is_lost()) {
    return fmt::format(
        "the GPU stopped working for this program ({}); restart Reprise and resume the run",
        message);
  }
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error)) {
    return fmt::format("the {} is out of memory; lower batch and raise accumulate", device.name());
  }
  return message;
}

class TrainingJob final : public run::Job {
 public:
  TrainingJob(run::Task task, run::RunConfig config, std::unique_ptr<graph::Device> device,
              std::unique_ptr<models::Recipe> recipe)
      : task_(task), config_(std::move(config)) {
    if (config_.epochs > 0) {
      const double batches = std::exchange(config_.epochs, 0) * recipe->batches_per_epoch();
      config_.steps = std::lround(std::ceil(batches / static_cast<double>(config_.accumulate)));
    }
    if (config_.steps == 0) throw InputError("steps: there is nothing to do in 0 steps");
    // The stored config keeps `auto`, so that the run resumes on another machine.
    run::RunConfig settled = config_;
    settled.precision = precision_on(*device, config_.precision);
    trainer_ = std::make_unique<Trainer>(settled, std::move(device), std::move(recipe));
    set_up_weights();
  }

  const run::RunConfig& config() const override { return config_; }

  run::EndEvent run(run::Channel& channel, const std::filesystem::path& folder) override {
    channel.emit_event(start_event(folder));
    run::EndEvent end{.step = trainer_->progress().step};
    auto loop = std::make_unique<Loop>(*trainer_, channel, folder, best_score_);
    try {
      if (task_ == run::Task::compare) {
        channel.emit_event(compare(*trainer_, folder));
      } else if (task_ == run::Task::check) {
        channel.emit_event(check(*trainer_));
      } else {
        end.outcome = loop->run();
      }
    } catch (const std::exception& error) {
      end.outcome = run::Outcome::failed;
      end.reason = explain(error, trainer_->device());
      end.needs_restart = trainer_->device().is_lost();
      if (!end.needs_restart) loop->salvage();
    }
    end.step = loop->reported_step();
    loop.reset();
    // LibTorch's destructors may throw once the context is gone, which would end the program.
    if (end.needs_restart) std::ignore = trainer_.release();
    return end;
  }

 private:
  void set_up_weights() {
    const auto checkpoint = std::filesystem::path(config_.out) / run::last_checkpoint_name;
    if (task_ == run::Task::resume && std::filesystem::exists(checkpoint)) {
      best_score_ = load_checkpoint(*trainer_, checkpoint);
      if (trainer_->progress().step > config_.steps) {
        throw InputError(
            "{}: the run is already at step {}; steps counts the whole run, so set it higher",
            config_.out, trainer_->progress().step);
      }
      return;
    }
    if (config_.weights.empty()) {
      trainer_->store().initialize(config_.seed);
    } else {
      load_weights(trainer_->store(), config_.weights);
    }
    trainer_->store().reset_average();
  }

  run::StartEvent start_event(const std::filesystem::path& folder) {
    models::Recipe& recipe = trainer_->recipe();
    return {.step = trainer_->progress().step,
            .steps = config_.steps,
            .folder = folder,
            .model = config_.model,
            .parameters = models::count_trained(recipe.parameters()),
            .device = trainer_->device().name(),
            .precision = trainer_->config().precision,
            .data = recipe.describe_data(),
            .unit = recipe.unit(),
            .modules = trainer_->store().freezable_modules()};
  }

  run::Task task_;
  run::RunConfig config_;
  std::unique_ptr<Trainer> trainer_;
  double best_score_ = Checkpoints::no_score;
};

}  // namespace

std::unique_ptr<run::Job> make_job(run::Task task, const run::RunConfig& config,
                                   std::unique_ptr<graph::Device> device,
                                   std::unique_ptr<models::Recipe> recipe) {
  return std::make_unique<TrainingJob>(task, config, std::move(device), std::move(recipe));
}

}  // namespace reprise::train
