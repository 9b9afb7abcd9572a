#include "graph/graphed_function.h"

#include <ATen/ATen.h>

#include "engine_support/harness.h"

namespace reprise::testing {
namespace {

using graph::Tree;
using run::ShapeState;
using run::StepMode;

class Graphed : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    device = open_device();
    pool.emplace(*device, graph::GraphPool::Limits{.warmup_calls = 2, .most_shapes = 2});
  }

  at::Tensor filled(double value, int64_t size = 3) {
    return at::full({size}, value, device->where());
  }
  static double first(const Tree& tree) { return tree.tensor()[0].item<double>(); }

  std::unique_ptr<graph::Device> device;
  std::optional<graph::GraphPool> pool;
  const graph::Function sum = [](const Tree& in) { return Tree(in[0].tensor() + in[1].tensor()); };
};

TEST_P(Graphed, WarmsUpThenCapturesThenReplaysWithFreshInputs) {
  graph::GraphedFunction function(*pool, "sum", sum);
  std::vector<StepMode> modes;
  for (int call = 0; call < 5; ++call) {
    const auto result = function(Tree::list({at::full({3}, 1.0 * call), filled(10)}));
    EXPECT_EQ(first(result.outputs), 10 + call);
    modes.push_back(result.mode);
  }
  EXPECT_THAT(modes, ::testing::ElementsAre(StepMode::eager, StepMode::eager, StepMode::capture,
                                            StepMode::replay, StepMode::replay));
  EXPECT_EQ(pool->shapes().at(0).inputs, "float32[3], float32[3]");
  EXPECT_GT(pool->shapes().at(0).nodes, 0);
}

// Shows that the simulated device catches what a real graph gets wrong.
TEST_P(Graphed, BakesInAHostNumberAndOverwritesItsOutputs) {
  double rate = 1;
  graph::GraphedFunction function(*pool, "scale",
                                  [&](const Tree& in) { return Tree(in[0].tensor() * rate); });
  Tree kept;
  for (int call = 0; call < 3; ++call) kept = function(Tree::list({filled(1)})).outputs;
  rate = 100;
  EXPECT_EQ(first(function(Tree::list({filled(5)})).outputs), 5);
  EXPECT_EQ(first(kept), 5);
}

TEST_P(Graphed, CaptureLeavesNoMark) {
  const at::Tensor counter = filled(0);
  graph::GraphedFunction function(*pool, "count",
                                  [&](const Tree&) { return Tree(counter.add_(1)); });
  for (int call = 0; call < 6; ++call) function({});
  EXPECT_EQ(first(counter), 6);
}

// On a GPU these are memsets, some of which become kernels.
TEST_P(Graphed, ClearsExactlyItsBytesBetweenTheirWriterAndTheirReader) {
  const auto cleared = [](const Tree& in) {
    const at::Tensor bytes = in[0].tensor() + 1;
    for (const auto& [start, end] : {std::pair{0, 4}, {9, 17}, {20, 27}, {32, 40'000}})
      bytes.slice(0, start, end).zero_();
    return Tree(bytes + 1);
  };
  graph::GraphedFunction function(*pool, "clear", cleared);
  for (int call = 0; call < 5; ++call) {
    const Tree inputs = Tree::list({filled(call, 50'000).to(at::kByte)});
    EXPECT_TRUE(function(inputs).outputs.tensor().equal(cleared(inputs).tensor())) << call;
  }
}

TEST_P(Graphed, NamesAnUncopiedInputThatMoves) {
  graph::GraphedFunction function(*pool, "sum", sum, std::vector<size_t>{0});
  const at::Tensor fixed = filled(1);
  for (int call = 0; call < 3; ++call) function(Tree::list({filled(0), fixed}));
  fixed.fill_(2);
  EXPECT_EQ(first(function(Tree::list({filled(3), fixed})).outputs), 5);
  EXPECT_THAT([&] { function(Tree::list({filled(0), filled(1)})); },
              throws<Error>("input 1 of 'sum'"));
}

TEST_P(Graphed, DispatchesOnPlainValuesTypesAndStrides) {
  const at::Tensor square = at::ones({2, 2});
  const std::set<std::string> signatures = {Tree(square).signature(),
                                            Tree(square.t()).signature(),
                                            Tree(square.to(at::kInt)).signature(),
                                            Tree::list({square}).signature(),
                                            Tree::map({{"a", square}}).signature(),
                                            Tree::list({square, Tree::value(1.0)}).signature(),
                                            Tree::list({square, Tree::value(2.0)}).signature(),
                                            Tree::list({square, Tree::value("2")}).signature(),
                                            Tree::list({square, Tree()}).signature()};
  EXPECT_EQ(signatures.size(), 9);
}

TEST_P(Graphed, CountsShapesBeyondTheCapAsMisses) {
  graph::GraphedFunction function(*pool, "sum", sum);
  for (int call = 0; call < 15; ++call) {
    const int64_t size = 1 + call % 3;
    EXPECT_EQ(first(function(Tree::list({filled(call, size), filled(1, size)})).outputs), call + 1);
  }
  const std::vector<run::Shape> shapes = pool->shapes();
  EXPECT_EQ(std::ranges::count(shapes, ShapeState::captured, &run::Shape::state), 2);
  EXPECT_EQ(shapes.back().state, ShapeState::over_cap);
  EXPECT_EQ(shapes.back().eager_calls, 5);
}

TEST_P(Graphed, KeepsItsTableSmallUnderEndlessShapes) {
  graph::GraphedFunction function(*pool, "sum", sum);
  for (int size = 1; size < 700; ++size) function(Tree::list({filled(0, size), filled(0, size)}));
  EXPECT_LT(pool->shapes().size(), 520);
}

TEST_P(Graphed, RefusesABooleanIndexButNotAnIntegerOne) {
  graph::GraphedFunction function(*pool, "pick", [](const Tree& in) {
    const profile::Scope scope("picker");
    return Tree(in[0].tensor().index({in[1].tensor()}));
  });
  const auto call = [&](at::ScalarType type) {
    return function(Tree::list({filled(1), filled(1).to(type)})).mode;
  };
  for (int warm = 0; warm < 2; ++warm) call(at::kBool);
  EXPECT_THAT([&] { call(at::kBool); },
              throws<graph::CaptureFailure>("data-dependent shape by aten::index in picker"));
  EXPECT_EQ(call(at::kBool), StepMode::eager);
  for (int warm = 0; warm < 3; ++warm) call(at::kLong);
  EXPECT_EQ(call(at::kLong), StepMode::replay);
}

TEST_P(Graphed, SurvivesTheEndOfAnotherFunctionInItsPool) {
  const graph::Function product = [](const Tree& in) {
    return Tree(in[0].tensor().mm(in[0].tensor())[0]);
  };
  const Tree inputs = Tree::list({at::ones({64, 64}, device->where())});
  graph::GraphedFunction training(*pool, "training", product);
  for (int round = 0; round < 3; ++round) {
    {
      graph::GraphedFunction validation(*pool, "validation", product);
      for (int call = 0; call < 4; ++call) validation(inputs);
      for (int call = 0; call < 4; ++call) training(inputs);
    }
    device->release_cached_memory();
    const at::Tensor litter = at::full({1 << 20}, -1.0, device->where());
    EXPECT_EQ(first(training(inputs).outputs), 64);
  }
}

RUN_ON_BOTH_DEVICES(Graphed);

}  // namespace
}  // namespace reprise::testing
