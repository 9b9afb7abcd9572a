#include "engine_support/harness.h"

#include <c10/core/AutogradState.h>
#ifdef REPRISE_CUDA
#include <ATen/cuda/CUDAContextLight.h>
#endif

#include <mutex>
#include <ranges>

#include "engine_support/simulated_device.h"
#include "run/run_folder.h"
#include "train/job.h"

namespace reprise::testing {
namespace {

/// Changes the count that kernels are planned for, and returns the earlier one.
int claim_multiprocessors([[maybe_unused]] int count) {
#ifdef REPRISE_CUDA
  return std::exchange(at::cuda::getCurrentDeviceProperties()->multiProcessorCount, count);
#else
  return 0;
#endif
}

class ScriptedChannel final : public run::Channel {
 public:
  ScriptedChannel(Script script, run::History& history)
      : script_(std::move(script)), history_(history) {}

  void emit_event(const run::Event& event) override {
    const std::lock_guard lock(mutex_);
    if (const auto* start = std::get_if<run::StartEvent>(&event)) steps_done_ = start->step;
    history_.apply(event);
  }

  /// A job asks until there is no command left, and then takes a step.
  std::optional<run::Command> next_command(bool wait) override {
    if (!script_.empty() && (wait || script_.begin()->first <= steps_done_)) {
      return script_.extract(script_.begin()).mapped();
    }
    ++steps_done_;
    return wait ? std::optional<run::Command>(run::Resume{}) : std::nullopt;
  }

 private:
  Script script_;
  run::History& history_;
  std::mutex mutex_;
  int64_t steps_done_ = 0;
};

run::RunConfig config_of(const run::Settings& settings) {
  const run::Settings toy = {
      {"steps", "24"}, {"lr", "0.01"},           {"warmup_steps", "6"},      {"ema", "0.9"},
      {"clip", "1"},   {"weight_decay", "0.05"}, {"warmup_momentum", "0.5"}, {"precision", "fp32"}};
  run::Settings defaults =
      settings.contains("model") ? models::find_model(settings.at("model")).defaults : toy;
  defaults["deterministic"] = "true";
  return run::make_config(defaults, settings);
}

models::Model model_of(const run::RunConfig& config, const Toy& toy) {
  if (!config.model.empty()) return models::find_model(config.model);
  return {.make_recipe = [toy](const models::RecipeSetup&) { return make_toy(toy); }};
}

}  // namespace

std::vector<double> Trained::losses() const {
  return {std::from_range, history.steps | std::views::transform(&run::StepEvent::loss)};
}

int64_t Trained::count(run::StepMode mode) const {
  return std::ranges::count(history.steps, mode, &run::StepEvent::mode);
}

::testing::AssertionResult identical(const std::map<std::string, at::Tensor>& a,
                                     const std::map<std::string, at::Tensor>& b) {
  if (a.empty() || a.size() != b.size())
    return ::testing::AssertionFailure() << "tensors are missing";
  for (const auto& [name, tensor] : a) {
    const auto bits = [](const at::Tensor& any) { return any.flatten().view(at::kByte); };
    if (!bits(tensor).equal(bits(b.at(name))))
      return ::testing::AssertionFailure() << name << " differs";
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult identical(const Trained& a, const Trained& b) {
  for (const Trained* run : {&a, &b}) {
    if (run->history.end->outcome == run::Outcome::failed) {
      return ::testing::AssertionFailure() << "a run failed: " << run->history.end->reason;
    }
  }
  if (a.losses() != b.losses()) {
    return ::testing::AssertionFailure() << ::testing::PrintToString(a.losses()) << " against "
                                         << ::testing::PrintToString(b.losses());
  }
  const auto scores = [](const run::EvalEvent& event) {
    return std::tie(event.metrics, event.sample);
  };
  if (!std::ranges::equal(a.history.evaluations, b.history.evaluations, {}, scores, scores)) {
    return ::testing::AssertionFailure() << "validations differ";
  }
  return identical(a.checkpoint, b.checkpoint);
}

void OnDevice::SetUp() {
  // As in a run. Autograd's own threads would end after CUDA has, with side streams still theirs.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  if (!on_gpu()) return;
  const graph::GpuSearch search = graph::find_gpu(0);
  if (!search.open) {
    ASSERT_FALSE(std::getenv("REPRISE_REQUIRE_GPU")) << search.finding.found;
    GTEST_SKIP() << "needs a GPU: " << search.finding.found;
  }
  if (GetParam() == "small_gpu") real_multiprocessors_ = claim_multiprocessors(1);
}

void OnDevice::TearDown() {
  if (real_multiprocessors_ > 0) claim_multiprocessors(real_multiprocessors_);
}

std::unique_ptr<graph::Device> OnDevice::open_device() const {
  return on_gpu() ? graph::open_device("cuda") : std::make_unique<SimulatedDevice>();
}

Trained OnDevice::train(const Trial& trial, const Trained* earlier) const {
  Trained trained = earlier ? *earlier : Trained{.folder = std::make_shared<TempFolder>()};
  run::RunConfig config = config_of(trial.settings);
  config.out = trained.folder->path();
  const auto job = train::make_job(earlier ? run::Task::resume : trial.task, config,
                                   model_of(config, trial.toy), open_device());
  ScriptedChannel channel(trial.script, trained.history);
  channel.emit_event(job->run(channel, config.out));
  const std::filesystem::path last = *trained.folder / run::last_checkpoint_name;
  if (is_regular_file(last)) trained.checkpoint = data::read_safetensors(last).tensors;
  return trained;
}

Trained OnDevice::train_eagerly(Trial trial) const {
  trial.settings["cuda_graph"] = "off";
  std::erase_if(trial.script, [](const auto& timed) {
    return !std::holds_alternative<run::SetLearningRate>(timed.second) &&
           !std::holds_alternative<run::SetFrozen>(timed.second);
  });
  Trained trained = train(trial);
  EXPECT_EQ(trained.count(run::StepMode::eager), std::ssize(trained.history.steps));
  return trained;
}

Trained OnDevice::expect_equals_eager(const Trial& trial) const {
  Trained graphed = train(trial);
  EXPECT_TRUE(identical(graphed, train_eagerly(trial)));
  return graphed;
}

std::unique_ptr<train::Trainer> OnDevice::make_trainer(run::Settings settings, const Toy& toy,
                                                       std::shared_ptr<train::Ranks> ranks) const {
  settings.try_emplace("precision", "fp32");
  run::RunConfig config = config_of(settings);
  std::unique_ptr<graph::Device> device = open_device();
  std::unique_ptr<models::Recipe> recipe = model_of(config, toy).make_recipe({config, *device});
  auto trainer = std::make_unique<train::Trainer>(config, std::move(device), std::move(recipe),
                                                  std::move(ranks));
  trainer->store().initialize(0);
  trainer->store().reset_average();
  return trainer;
}

std::vector<double> run_steps(train::Trainer& trainer, int count) {
  for (int done = 0; done < count; ++done) trainer.step();
  std::vector<double> losses;
  for (const train::StepResult& result : trainer.pipeline().drain())
    losses.push_back(result.event.loss);
  return losses;
}

}  // namespace reprise::testing
