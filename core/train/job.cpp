#include "train/job.h"

#include "base/text.h"
#include "data/download.h"
#include "data/weights.h"
#include "run/run_folder.h"
#include "train/compare.h"
#include "train/lockstep.h"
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

data::TensorFile read_first_weights(const std::string& source, const models::Model& model,
                                    const run::OnProgress& progress) {
  if (!source.starts_with(run::hub_prefix)) return data::read_weights(source);
  const auto& [repository, file] = model.find_published(source);
  return data::read_weights(data::fetch_from_hub(repository, file, progress));
}

void count_in_steps(run::RunConfig& config, double batches_per_epoch) {
  for (const auto& [epochs, steps] : {std::pair(&config.epochs, &config.steps),
                                      {&config.warmup_epochs, &config.warmup_steps},
                                      {&config.eval_epochs, &config.eval_every}}) {
    if (*epochs == 0) continue;
    *steps = std::lround(std::ceil(std::exchange(*epochs, 0) * batches_per_epoch /
                                   static_cast<double>(config.accumulate)));
  }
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
  TrainingJob(run::Task task, run::RunConfig config, const models::Model& model,
              std::unique_ptr<graph::Device> device, const run::OnProgress& progress,
              std::shared_ptr<Ranks> ranks)
      : task_(task), config_(std::move(config)) {
    const auto checkpoint = std::filesystem::path(config_.out) / run::last_checkpoint_name;
    const bool continues = task_ == run::Task::resume && std::filesystem::exists(checkpoint);
    std::optional<data::TensorFile> weights;
    if (!continues && !config_.weights.empty())
      weights = read_first_weights(config_.weights, model, progress);
    std::unique_ptr<models::Recipe> recipe =
        model.make_recipe({config_, *device, weights ? &*weights : nullptr, progress});
    count_in_steps(config_, recipe->batches_per_epoch() / ranks->size());
    recipe->set_length(config_.steps * config_.accumulate * ranks->size());
    if (config_.steps == 0) throw InputError("steps: there is nothing to do in 0 steps");
    // The stored config keeps `auto`, so that the run resumes on another machine.
    run::RunConfig settled = config_;
    settled.precision = precision_on(*device, config_.precision);
    trainer_ =
        std::make_unique<Trainer>(settled, std::move(device), std::move(recipe), std::move(ranks));
    if (task_ == run::Task::resume)
      best_score_ = best_score_in(config_.out, trainer_->recipe().describe_data());
    if (continues) {
      resume_from(checkpoint);
    } else {
      start_from(weights);
    }
  }

  const run::RunConfig& config() const override { return config_; }
  Trainer& trainer() { return *trainer_; }

  run::EndEvent run(run::Channel& front, const std::filesystem::path& folder) override {
    Lockstep channel(*trainer_, front);
    channel.emit_event(start_event(folder));
    for (const std::string& note : trainer_->recipe().notes()) {
      channel.emit_event(run::NoticeEvent{trainer_->progress().step, note});
    }
    if (task_ == run::Task::resume && trainer_->progress().step == 0) {
      channel.emit_event(
          run::NoticeEvent{0, "The run has no last checkpoint, so it starts again."});
    }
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
      end.diverged = dynamic_cast<const Diverged*>(&error) != nullptr;
      trainer_->ranks().give_up(end.reason);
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
  void resume_from(const std::filesystem::path& checkpoint) {
    load_checkpoint(*trainer_, checkpoint);
    if (trainer_->progress().step > config_.steps) {
      throw InputError(
          "{}: the run is already at step {}; steps counts the whole run, so set it higher",
          config_.out, trainer_->progress().step);
    }
  }

  void start_from(const std::optional<data::TensorFile>& weights) {
    Store& store = trainer_->store();
    const auto starts_afresh = [&](const std::string& name) {
      return trainer_->recipe().starts_afresh(name);
    };
    const auto tensors = store.named(store.state());
    if (!weights || std::ranges::any_of(tensors | std::views::keys, starts_afresh))
      store.initialize(config_.seed);
    if (weights)
      load_weights(store, *weights, config_.weights, starts_afresh,
                   trainer_->recipe().fixed_tensors());
    store.reset_average();
  }

  run::StartEvent start_event(const std::filesystem::path& folder) {
    models::Recipe& recipe = trainer_->recipe();
    const int ranks = trainer_->ranks().size();
    const std::string device = trainer_->device().name();
    return {.step = trainer_->progress().step,
            .steps = config_.steps,
            .folder = folder,
            .model = config_.model,
            .parameters = models::count_trained(recipe.parameters()),
            .device = ranks == 1 ? device : fmt::format("{} × {}", ranks, device),
            .precision = trainer_->config().precision,
            .data = recipe.describe_data(),
            .unit = recipe.unit(),
            .modules = trainer_->store().freezable_modules(),
            .classes = split(recipe.metadata()["classes"], "\n")};
  }

  run::Task task_;
  run::RunConfig config_;
  std::unique_ptr<Trainer> trainer_;
  double best_score_ = Checkpoints::no_score;
};

}  // namespace

std::unique_ptr<run::Job> make_job(run::Task task, const run::RunConfig& config,
                                   const models::Model& model,
                                   std::unique_ptr<graph::Device> device,
                                   const run::OnProgress& progress, std::shared_ptr<Ranks> ranks) {
  auto job = std::make_unique<TrainingJob>(task, config, model, std::move(device), progress,
                                           std::move(ranks));
  start_together(job->trainer());
  return job;
}

}  // namespace reprise::train
