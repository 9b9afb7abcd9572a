#include <ATen/ATen.h>
#include <rapidcheck.h>

#include "engine_support/harness.h"
#include "run/run_folder.h"
#include "train/checkpoints.h"

namespace reprise::testing {
namespace {

using run::SetGraphMode;
using run::StepMode;
using run::Tier;

class Parity : public OnDevice {};

TEST_P(Parity, SchedulesAndBuffersEqualEagerInEveryTierPrecisionAndOptimizer) {
  for (const char* tier : {"on", "network"}) {
    for (const char* precision : {"fp32", "bf16", "fp16"}) {
      for (const char* optimizer : {"adamw", "sgd", "nesterov"}) {
        SCOPED_TRACE(fmt::format("{} {} {}", tier, precision, optimizer));
        const Trained run = expect_equals_eager(
            {{{"cuda_graph", tier}, {"precision", precision}, {"optimizer", optimizer}}});
        EXPECT_EQ(run.count(StepMode::capture), 1);
        EXPECT_EQ(run.count(StepMode::replay), 21);
        EXPECT_NE(run.history.steps[4].lr, run.history.steps[20].lr);
        EXPECT_EQ(run.checkpoint.at("body.norm.count").item<int64_t>(), 24);
      }
    }
  }
}

TEST_P(Parity, TenSwitchesCaptureOnceAndLeaveNoMark) {
  Trial trial{{{"steps", "48"}}};
  for (int flip = 1; flip <= 10; ++flip)
    trial.script.emplace(4 * flip, SetGraphMode{flip % 2 == 1 ? Tier::off : Tier::step});
  const Trained run = expect_equals_eager(trial);
  EXPECT_EQ(run.count(StepMode::capture), 1);
  EXPECT_EQ(run.count(StepMode::eager), 22);
}

TEST_P(Parity, MicroBatchesAccumulateAlsoWithASwitchBetweenThem) {
  const auto state_after = [&](bool switches) {
    std::unique_ptr<train::Trainer> trainer;
    Toy toy{.on_batch = [&](int64_t index, const at::Tensor&) {
      trainer->tiers().want(switches ? std::array{Tier::step, Tier::off, Tier::network}[index % 3]
                                     : Tier::off);
    }};
    trainer = make_trainer({{"accumulate", "4"}}, toy);
    run_steps(*trainer, 12);
    EXPECT_EQ(trainer->graphs().has_graphs(), switches);
    return trainer->snapshot().state;
  };
  EXPECT_TRUE(identical(state_after(true), state_after(false)));
  EXPECT_GT(expect_equals_eager({{{"accumulate", "4"}}}).count(StepMode::replay), 15);
}

TEST_P(Parity, EachLossAndBatchBelongsToItsOwnStepWhenNobodyReads) {
  // The device is kept busy, so that the host runs as far ahead as it may.
  const Toy slow{.meddle = [&](profile::Phase phase, const at::Tensor& tensor) {
    if (phase != profile::Phase::forward || !on_gpu()) return;
    const at::Tensor large = at::ones({2048, 2048}, tensor.options().requires_grad(false));
    std::ignore = large.mm(large);
  }};
  const std::vector<double> unread = run_steps(*make_trainer({{"steps", "50"}}, slow), 50);
  const auto eager = make_trainer({{"steps", "50"}, {"cuda_graph", "off"}});
  for (const double loss : unread) EXPECT_EQ(loss, run_steps(*eager, 1).at(0));
  EXPECT_EQ(unread.size(), 50);
}

TEST_P(Parity, FreezingAndANewLearningRateApplyAfterCapture) {
  for (const char* tier : {"on", "network"}) {
    const Trained frozen = train({{{"cuda_graph", tier}, {"freeze", "body"}}});
    EXPECT_TRUE(frozen.checkpoint.at("body.norm.weight").eq(1).all().item<bool>());
    const Trained run = expect_equals_eager(
        {{{"cuda_graph", tier}, {"freeze", "body"}},
         {{6, run::SetFrozen{""}}, {12, run::SetLearningRate{0.1}}, {16, run::SetFrozen{"head"}}}});
    EXPECT_FALSE(run.checkpoint.at("body.norm.weight").eq(1).any().item<bool>());
    EXPECT_GT(run.history.steps[12].lr, 5 * run.history.steps[11].lr);
    EXPECT_EQ(run.history.steps.back().mode, StepMode::replay);
  }
}

TEST_P(Parity, DropoutDiffersBetweenReplaysAndFollowsANewSeed) {
  const Toy same_images{
      .on_batch = [](int64_t, const at::Tensor& images) { images.copy_(at::arange(6.0)); }};
  const auto trainer = make_trainer({{"lr", "0"}}, same_images);
  run_steps(*trainer, 4);
  const auto with_seed = [&](uint64_t seed) {
    trainer->device().generator().set_current_seed(seed);
    return run_steps(*trainer, 3);
  };
  const std::vector<double> losses = with_seed(1);
  EXPECT_GT(std::abs(losses[0] - losses[1]), 1e-3);
  EXPECT_NE(with_seed(2), losses);
  EXPECT_EQ(with_seed(1), losses);
}

TEST_P(Parity, AWeightEditedInPlaceChangesTheNextReplay) {
  const auto loss_after = [&](const char* tier, double factor) {
    const auto trainer = make_trainer({{"precision", "bf16"}, {"cuda_graph", tier}});
    run_steps(*trainer, 5);
    trainer->store().named(trainer->store().state()).at("head.weight").mul_(factor);
    return run_steps(*trainer, 1);
  };
  EXPECT_NE(loss_after("on", 3), loss_after("on", 1));
  EXPECT_EQ(loss_after("on", 3), loss_after("off", 3));
}

TEST_P(Parity, AnOverflowInAReplaySkipsTheUpdateAndLowersTheScale) {
  const auto trainer = make_trainer({{"precision", "fp16"}});
  run_steps(*trainer, 8);
  const at::Tensor scale = trainer->store().loss_scale();
  scale.fill_(1e12);
  const train::FlatState before = trainer->snapshot().state;
  for (const float expected : {5e11F, 2.5e11F}) {
    EXPECT_EQ(trainer->step(), StepMode::replay);
    const train::StepResult result = trainer->pipeline().drain().at(0);
    EXPECT_TRUE(result.event.skipped);
    EXPECT_FALSE(result.halted);
    EXPECT_EQ(scale.item<float>(), expected);
  }
  const train::FlatState after = trainer->snapshot().state;
  EXPECT_TRUE(trainer->store()
                  .trained_part(after.at("values"))
                  .equal(trainer->store().trained_part(before.at("values"))));
  EXPECT_TRUE(after.at("first").equal(before.at("first")));
  run_steps(*trainer, 30);
  EXPECT_FALSE(trainer->snapshot().state.at("first").equal(before.at("first")));
}

TEST_P(Parity, ACheckpointLoadedUnderALiveGraphContinuesAsAFreshProcessWould) {
  const Trained saved = train({.script = {{10, run::Stop{}}}});
  const auto continue_after = [&](int own_steps) {
    const auto trainer = make_trainer({});
    run_steps(*trainer, own_steps);
    train::load_checkpoint(*trainer, *saved.folder / run::last_checkpoint_name);
    return run_steps(*trainer, 6);
  };
  EXPECT_EQ(continue_after(7), continue_after(0));
}

TEST_P(Parity, ValidationHasItsOwnGraphAndChangesNothing) {
  const auto trainer = make_trainer({{"precision", "bf16"}});
  run_steps(*trainer, 5);
  const train::Trainer::Snapshot before = trainer->snapshot();
  const double score = trainer->evaluate().score;
  EXPECT_EQ(trainer->evaluate().score, score);
  EXPECT_TRUE(identical(trainer->snapshot().state, before.state));
  EXPECT_TRUE(trainer->snapshot().random.equal(before.random));
  const std::vector<run::Shape> shapes = trainer->graphs().shapes();
  EXPECT_EQ(shapes.at(0).replays, 3);
  EXPECT_EQ(shapes.at(1).function, "validation");
  EXPECT_EQ(shapes.at(1).replays, 6);
}

TEST_P(Parity, ShortBatchesAndShapesBeyondTheCapEqualEager) {
  for (const char* tier : {"on", "network"}) {
    const Trained run = expect_equals_eager(
        {.settings = {{"cuda_graph", tier}, {"graph_shapes", "2"}, {"steps", "40"}},
         .toy = {.batch_sizes = {4, 4, 6, 4, 2}}});
    EXPECT_EQ(run.count(StepMode::capture), 2);
    EXPECT_EQ(run.history.steps.back().items, 2);
    EXPECT_EQ(run.history.steps.back().mode, StepMode::eager);
  }
}

TEST_P(Parity, ATensorKeptFromAnEagerStepDoesNotSpoilTheCapture) {
  std::vector<at::Tensor> kept;
  const Trained run =
      expect_equals_eager({.toy = {.meddle = [&](profile::Phase, const at::Tensor& tensor) {
                             if (!is_hooked()) kept.push_back(tensor);
                           }}});
  EXPECT_EQ(run.count(StepMode::replay), 21);
}

TEST_P(Parity, TheNetworkTierFollowsALossThatChangesWhichOutputsItUses) {
  const Trained run =
      expect_equals_eager({.settings = {{"cuda_graph", "network"}},
                           .toy = {.uses_side_head = [](int64_t index) { return index % 5 < 3; }}});
  EXPECT_GT(run.count(StepMode::replay), 8);
  EXPECT_GT(run.count(StepMode::eager), 8);
}

TEST_P(Parity, AParameterWithoutAGradientIsLeftAlone) {
  const auto trainer = make_trainer({});
  const at::Tensor side = trainer->store().named(trainer->store().state()).at("side.weight");
  const at::Tensor before = side.clone();
  run_steps(*trainer, 6);
  EXPECT_TRUE(side.equal(before));
}

run::Command any_command() {
  return *rc::gen::element<run::Command>(
      SetGraphMode{Tier::off}, SetGraphMode{Tier::network}, SetGraphMode{Tier::step},
      SetGraphMode{Tier::step}, run::RetryCapture{}, run::RetryCapture{},
      run::SetLearningRate{0.003}, run::SetFrozen{"body.conv"}, run::SetFrozen{""}, run::Record{2},
      run::Save{}, run::Pause{}, run::Check{}, run::Compare{});
}

TEST_P(Parity, AnySequenceOfCommandsShapesAndFailuresEqualsEager) {
  rc::detail::TestParams parameters = rc::detail::configuration().testParams;
  parameters.maxSuccess = 30;
  parameters.disableShrinking = true;
  const auto property = [&] {
    const auto between = [](int low, int high) {
      return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
    };
    Trial trial{{{"steps", "40"},
                 {"eval_every", "9"},
                 {"accumulate", std::to_string(between(1, 3))},
                 {"graph_shapes", std::to_string(between(1, 3))},
                 {"graph_warmup", std::to_string(between(1, 3))},
                 {"precision", std::array{"fp32", "bf16", "fp16"}[between(0, 2)]}}};
    for (int count = between(0, 3); count > 0; --count)
      trial.toy.batch_sizes.push_back(between(2, 5));
    for (int count = between(2, 10); count > 0; --count) {
      const run::Command command = any_command();
      const int step = between(0, 39);
      trial.script.emplace(step, command);
      if (std::holds_alternative<run::Pause>(command)) trial.script.emplace(step, run::Resume{});
    }
    trial.toy.meddle = [every = between(2, 12), kind = between(0, 2), calls = 0](
                           profile::Phase, const at::Tensor& tensor) mutable {
      if (!is_hooked() || ++calls % every != 0) return;
      if (kind == 0) throw std::runtime_error("injected");
      if (kind == 1) std::ignore = tensor.sum().item<float>();
      if (kind == 2) TORCH_CHECK_WITH(OutOfMemoryError, false, "injected");
    };
    RC_ASSERT(static_cast<bool>(identical(train(trial), train_eagerly(trial))));
  };
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << rc::toString(result);
}

RUN_ON_BOTH_DEVICES(Parity);

}  // namespace
}  // namespace reprise::testing
