#include <ATen/ATen.h>

#include "data/weights.h"
#include "engine_support/harness.h"
#include "run/run_folder.h"
#include "train/schedule.h"

namespace reprise::testing {
namespace {

using ::testing::HasSubstr;

class Checkpoint : public OnDevice {};

TEST_P(Checkpoint, AStopAndAResumeEqualOneRun) {
  for (const char* precision : {"fp32", "fp16"}) {
    Trial trial{{{"steps", "40"}, {"accumulate", "2"}, {"precision", precision}},
                {{5, run::SetLearningRate{0.02}}, {8, run::SetFrozen{"body.conv"}}}};
    const Trained whole = train(trial);
    trial.script.emplace(20, run::Stop{});
    const Trained half = train(trial);
    EXPECT_EQ(half.history.end->outcome, run::Outcome::stopped);
    trial.script.clear();
    EXPECT_TRUE(identical(train(trial, &half), whole));
  }
}

TEST_P(Checkpoint, ANanStopsTheRunAndKeepsTheGoodCheckpoint) {
  const Toy poisoned{.on_batch = [](int64_t index, const at::Tensor& images) {
    if (index == 15) images.fill_(NAN);
  }};
  const Trained run = train({.settings = {{"save_every", "5"}},
                             .script = {{10, run::Pause{}}, {10, run::Resume{}}},
                             .toy = poisoned});
  EXPECT_EQ(run.history.end->outcome, run::Outcome::failed);
  EXPECT_THAT(run.history.end->reason, HasSubstr("the loss became NaN at step 16"));
  EXPECT_LE(run.history.checkpoints.back().step, 14);
  for (const auto& [name, tensor] : run.checkpoint)
    EXPECT_TRUE(tensor.isfinite().all().item<bool>()) << name;
  EXPECT_TRUE(identical(train({}, &run), train({})));
}

TEST_P(Checkpoint, AfterANanNoLaterStepUpdates) {
  const auto trainer = make_trainer({}, {.on_batch = [](int64_t index, const at::Tensor& images) {
                                      if (index == 5) images.fill_(INFINITY);
                                    }});
  run_steps(*trainer, 5);
  const at::Tensor before = trainer->store().trained_part(trainer->snapshot().state.at("values"));
  run_steps(*trainer, 4);
  EXPECT_TRUE(trainer->store().trained_part(trainer->snapshot().state.at("values")).equal(before));
}

TEST_P(Checkpoint, TheBestHoldsTheAverageThatScoredBest) {
  const Trained run = train({{{"eval_every", "4"}}, {{12, run::SetLearningRate{100}}}});
  const auto best = std::ranges::min(run.history.evaluations, {},
                                     [](const auto& e) { return e.metrics.at("loss"); });
  ASSERT_LT(best.step, 24);
  const data::TensorFile file = data::read_safetensors(*run.folder / run::best_checkpoint_name);
  EXPECT_EQ(file.metadata.at("step"), std::to_string(best.step));
  const Trained then =
      train({.script = {{12, run::SetLearningRate{100}}, {best.step, run::Stop{}}}});
  EXPECT_TRUE(file.tensors.at("head.weight").equal(then.checkpoint.at("ema.head.weight")));
  EXPECT_FALSE(file.tensors.contains("optimizer.rows"));
}

TEST_P(Checkpoint, WeightsStartANewRunAndWrongOnesAreNamed) {
  const Trained source = train({});
  const Trained copy = train({{{"weights", source.folder->path()}, {"lr", "0"}, {"steps", "1"}}});
  EXPECT_TRUE(copy.checkpoint.at("head.weight").equal(source.checkpoint.at("ema.head.weight")));

  const std::string file = *source.folder / "other.safetensors";
  const auto load = [&](const data::TensorFile& content) {
    return [=, this] {
      data::write_safetensors(file, content);
      train({{{"weights", file}}});
    };
  };
  data::TensorFile content = data::read_weights(source.folder->path());
  content.tensors["tail.weight"] = at::ones({5});
  EXPECT_THAT(load(content), throws<InputError>("no place for tail.weight"));
  content.tensors["head.weight"] = at::ones({2, 2});
  EXPECT_THAT(load(content),
              throws<InputError>("head.weight has the shape [2, 2], and the model needs [3, 128]"));
  content.tensors.erase("head.weight");
  EXPECT_THAT(load(content), throws<InputError>("has no tensor head.weight"));
}

TEST_P(Checkpoint, AWrongModuleToFreezeChangesNothing) {
  const Trained run =
      train({.script = {{5, run::SetFrozen{"haed"}}, {6, run::SetFrozen{"body,head,side"}}}});
  EXPECT_THAT(run.history.notices.at(0).message,
              HasSubstr("no module 'haed'; did you mean 'head'?"));
  EXPECT_THAT(run.history.notices.at(1).message, HasSubstr("leaves nothing to train"));
  EXPECT_TRUE(identical(run, train({})));
}

RUN_ON_BOTH_DEVICES(Checkpoint);

TEST(Schedule, MatchesTorchtitansForItsDebugModel) {
  const run::RunConfig config{.steps = 10, .warmup_steps = 2};
  std::vector<float> rates(10);
  for (int step = 0; step < 10; ++step) rates[step] = train::scheduled(config, 1, step).lr;
  EXPECT_THAT(rates,
              ::testing::ElementsAre(0.5, 1, 1, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125));
}

}  // namespace
}  // namespace reprise::testing
