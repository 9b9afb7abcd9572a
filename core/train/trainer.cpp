#include "train/trainer.h"

#include <ATen/Context.h>
#include <c10/core/GradMode.h>

#include "train/schedule.h"

namespace reprise::train {
namespace {

at::ScalarType type_named(const std::string& precision) {
  return precision == "bf16" ? at::kBFloat16 : precision == "fp16" ? at::kHalf : at::kFloat;
}

std::optional<run::Finding> obstacle_on(graph::Device& device) {
  return device.backend() ? std::nullopt : std::optional(device.why_no_graphs());
}

}  // namespace

Trainer::Trainer(const run::RunConfig& config, std::unique_ptr<graph::Device> device,
                 std::unique_ptr<models::Recipe> recipe, std::shared_ptr<Ranks> ranks)
    : config_(config),
      progress_{.lr = config.lr, .freeze = config.freeze},
      device_(std::move(device)),
      ranks_(std::move(ranks)),
      recipe_(std::move(recipe)),
      store_(recipe_->parameters(), *device_, type_named(config.precision), config),
      tiers_(run::parse_tier(config.cuda_graph), obstacle_on(*device_)),
      pipeline_(*device_),
      pool_(*device_, {config.graph_warmup, config.graph_shapes}),
      stepper_(*recipe_, store_, *device_, pool_, tiers_, *ranks_, config) {
  recipe_->set_precision(type_named(config.precision));
  // Backward then runs on this thread, where its scopes and hooks are.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  at::globalContext().setDeterministicAlgorithms(config.deterministic, /*warn_only=*/false);
  at::globalContext().setDeterministicCuDNN(config.deterministic);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
  device_->generator().set_current_seed(config.seed);
}

run::StepMode Trainer::step() {
  pipeline_.begin_step();
  const models::Staging staging = std::bind_front(&Pipeline::staging, &pipeline_);
  const at::Tensor hyper = staging({ops::floats_in<ops::Hyper>}, at::kFloat);
  ops::Hyper& settings = *ops::structs_in<ops::Hyper>(hyper);
  settings = scheduled(config_, progress_.lr, progress_.step);
  settings.scales_loss = config_.precision == "fp16";

  run::StepEvent event{
      .step = progress_.step + 1, .mode = run::StepMode::replay, .lr = settings.lr};
  for (int64_t left = config_.accumulate - 1; left >= 0; --left) {
    const int64_t earlier = (config_.accumulate - 1 - left) * ranks_->size() + ranks_->rank();
    const models::Batch batch = recipe_->batch(progress_.position + earlier, staging);
    const run::StepMode mode = stepper_.run(batch.tensors, left == 0 ? hyper : at::Tensor());
    if (event.mode != run::StepMode::capture && mode != run::StepMode::replay) event.mode = mode;
    event.items += batch.items * ranks_->size();
  }
  pipeline_.end_step(event, store_.state().at("control"));
  progress_.position += config_.accumulate * ranks_->size();
  ++progress_.step;
  return event.mode;
}

graph::Tree Trainer::repeat(const std::string& name, const graph::Function& function,
                            const graph::Tree& inputs) {
  using Wish = graph::GraphedFunction::Wish;
  graph::GraphedFunction& graphed =
      evaluation_functions_.try_emplace(name, pool_, name, function).first->second;
  try {
    return graphed(inputs, tiers_.running() == run::Tier::off ? Wish::eager : Wish::graph).outputs;
  } catch (const graph::CaptureFailure& failure) {
    evaluation_failure_ = fmt::format("{} runs eagerly: {}", name, failure.what());
  } catch (const c10::OutOfMemoryError&) {
    if (!pool_.has_graphs()) throw;
    pool_.drop_graphs();
  }
  return graphed(inputs, Wish::eager).outputs;
}

models::Evaluation Trainer::evaluate() {
  const at::NoGradGuard no_gradients;
  profile::forget_forward_work();
  const profile::Scope scope("validation");
  store_.swap_with_average();
  store_.refresh_working_copy();
  try {
    models::Evaluation evaluation = recipe_->evaluate(std::bind_front(&Trainer::repeat, this));
    store_.swap_with_average();
    return evaluation;
  } catch (const InputError&) {
    store_.swap_with_average();
    throw;
  }
}

Trainer::Snapshot Trainer::snapshot() {
  Snapshot snapshot{.random = device_->generator().get_state(), .progress = progress_};
  for (const auto& [kind, buffer] : store_.state()) {
    snapshot.state[kind] = buffer.to(at::kCPU, buffer.scalar_type(), false, /*copy=*/true);
  }
  return snapshot;
}

void Trainer::restore(const Snapshot& snapshot) {
  for (const auto& [kind, buffer] : store_.state()) buffer.copy_(snapshot.state.at(kind));
  store_.clear_gradients();
  device_->generator().set_state(snapshot.random);
  set_progress(snapshot.progress);
}

void Trainer::set_progress(const Progress& progress) {
  if (progress.freeze != progress_.freeze) {
    store_.freeze(progress.freeze);
    // Each graph holds the backward of one set of parameters.
    pool_.drop_graphs();
    tiers_.set_has_replayed(false);
  }
  progress_ = progress;
}

}  // namespace reprise::train
