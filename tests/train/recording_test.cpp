#include <ATen/ATen.h>

#include "engine_support/harness.h"
#include "profile/recorder.h"
#include "trace/reader.h"
#include "trace/summary.h"

namespace reprise::testing {
namespace {

class Recording : public OnDevice {
 protected:
  static trace::Summary summary_of(const Trained& run, size_t index) {
    return summarize(trace::read_trace(*run.folder / run.history.recordings.at(index).file));
  }
};

TEST_P(Recording, EagerWorkHasItsModuleForwardAndBackward) {
  const Trained run = train({{{"cuda_graph", "off"}, {"record", "3:5"}, {"eval_every", "4"}}});
  const trace::Summary summary = summary_of(run, 0);
  EXPECT_EQ(summary.host_only, !on_gpu());
  ASSERT_EQ(summary.steps.size(), 3);
  EXPECT_EQ(summary.steps[0].number, 3);
  for (const char* module : {"body", "head"}) {
    const auto row = std::ranges::find(summary.modules, module, &trace::ModuleRow::path);
    ASSERT_NE(row, summary.modules.end());
    EXPECT_GT(row->forward, 0);
    EXPECT_GT(row->backward, 0);
  }
  EXPECT_EQ(std::ranges::count(summary.modules, "validation", &trace::ModuleRow::path), 0);
  EXPECT_GT(summary.by_phase[static_cast<size_t>(trace::Phase::update)], 0);
}

TEST_P(Recording, StopPauseAndTheEndOfTheRunFinishIt) {
  for (const Script& script :
       {Script{{8, run::Stop{}}}, Script{{8, run::Pause{}}, {8, run::Stop{}}}, Script{}}) {
    const Trained run = train({{{"steps", "8"}, {"record", "6:1000"}}, script});
    EXPECT_EQ(run.history.recordings.at(0).last_step, 8);
    EXPECT_EQ(summary_of(run, 0).steps.size(), 3);
  }
}

TEST_P(Recording, CountsWhatItsBudgetDrops) {
  const auto trainer = make_trainer({{"cuda_graph", "off"}});
  profile::Recorder recorder(trainer->device().activity(), 10'000);
  run_steps(*trainer, 3);
  const trace::Trace trace = to_trace(recorder.finish(), "");
  EXPECT_GT(trace.report().dropped_records, 100);
  EXPECT_THAT(trace.report().notes, ::testing::Contains(::testing::HasSubstr("memory budget")));
}

RUN_ON_BOTH_DEVICES(Recording);

TEST(KernelLabels, ComeFromTheGraphNodeElseFromTheMomentOfTheLaunch) {
  using trace::Kind;
  const profile::Label forward{1, trace::Phase::forward};
  const profile::Label backward{2, trace::Phase::backward};
  const profile::Recording recording{
      .thread = 5,
      .label_changes = {{100, forward}, {200, {}}},
      .module_paths = {"", "a", "b"},
      .gpu = {.activities = {{Kind::runtime, "cudaLaunchKernel", 150, 160, 1, 5},
                             {Kind::runtime, "cudaGraphLaunch", 250, 260, 2, 5},
                             {Kind::kernel, "eager", 300, 310, 1, 7},
                             {Kind::kernel, "replayed", 320, 330, 2, 7, 3, 9, backward}}}};
  const trace::Trace trace = to_trace(recording, "GPU");
  ASSERT_EQ(trace.gpu_work().size(), 2);
  EXPECT_EQ(trace.module_path(trace.gpu_work()[0]), "a");
  EXPECT_EQ(trace.module_path(trace.gpu_work()[1]), "b");
  EXPECT_EQ(trace.phase(trace.gpu_work()[1]), trace::Phase::backward);
  EXPECT_EQ(trace.graph_node(trace.gpu_work()[1]), (uint64_t{3} << 32) + 9);
}

TEST(KernelLabels, OfSeveralModulesKeepWhatThoseShare) {
  EXPECT_EQ(profile::pattern_of("layers.0.mlp", "layers.1.mlp"), "layers.*.mlp");
  EXPECT_EQ(profile::pattern_of("layers.*.mlp", "layers.2.mlp"), "layers.*.mlp");
  EXPECT_EQ(profile::pattern_of("model.layers.*.norm", "model.norm"), "model.*");
  EXPECT_EQ(profile::pattern_of("model.*", "model.layers.0.norm"), "model.*");
}

TEST(KernelLabels, InABackwardAreTheForwardsUnlessItOpensAScope) {
  const at::Tensor input = at::ones({2}).requires_grad_();
  const at::Tensor output = [&] {
    const profile::Scope scope("own");
    return input * 2;
  }();
  std::vector<std::string> seen;
  const auto look = [&] {
    seen.push_back(profile::module_paths()[profile::current_label().module]);
  };
  output.register_hook([&](const at::Tensor&) {
    look();
    {
      const profile::Scope scope("other");
      {
        const profile::Scope inner("part");
      }
      look();
    }
    look();
  });
  output.sum().backward();
  EXPECT_THAT(seen, ::testing::ElementsAre("own", "other", "own"));
}

TEST(KernelTimes, LeaveOutTheWaitForTheKernelBeforeOnTheSameStream) {
  using trace::Kind;
  const profile::Recording recording{
      .module_paths = {""},
      .gpu = {.activities = {{Kind::kernel, "early", 305, 330, 2, 7},
                             {Kind::kernel, "first", 300, 320, 1, 7},
                             {Kind::kernel, "aside", 310, 325, 3, 8}}}};
  const trace::Trace trace = to_trace(recording, "GPU");
  std::map<std::string_view, trace::Nanos> durations;
  for (const trace::SliceId slice : trace.gpu_work())
    durations[trace.name(slice)] = trace.duration(slice);
  EXPECT_EQ(durations, (decltype(durations){{"first", 20}, {"early", 10}, {"aside", 15}}));
}

}  // namespace
}  // namespace reprise::testing
