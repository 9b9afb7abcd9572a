#include "ops/convolution.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include "engine_support/harness.h"
#include "ops/anchor_loss.h"

namespace reprise::testing {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;

class MapOperations : public OnDevice {
 protected:
  /// Large tiles, and several of them to a block, take a CPU too long.
  bool has_time_for_large() const { return GetParam() == "gpu" && !wants_small_inputs(); }

  /// Takes the tensors that follow the precision and those that stay in fp32.
  using Form = std::function<Tensors(const Tensors& low, const Tensors& full)>;

  void SetUp() override {
    OnDevice::SetUp();
    at::manual_seed(2027);
  }

  /// The outputs, and the gradients of the first by all inputs.
  static Tensors results_of(const Form& form, const Tensors& low, const Tensors& full,
                            const at::TensorOptions& options) {
    Tensors leaves;
    const auto as_leaves = [&](const Tensors& drawn, at::ScalarType type) {
      Tensors own;
      for (const Tensor& tensor : drawn)
        own.push_back(
            leaves.emplace_back(tensor.to(options.dtype(type)).detach().requires_grad_()));
      return own;
    };
    const at::ScalarType type = options.dtype().toScalarType();
    const Tensors lows = as_leaves(low, type);
    Tensors results = form(lows, as_leaves(full, at::promote_types(type, at::kFloat)));
    const Tensor outer = at::arange(results[0].numel()).remainder(7).sub(2.5).view_as(results[0]);
    results.append_range(
        torch::autograd::grad({results[0]}, leaves, {outer.to(results[0].options())}));
    return results;
  }

  /// Compares the form on the device with itself in double on the host, which is stock operators.
  void expect_right(const Form& form, const Tensors& low, const Tensors& full = {}) {
    const auto device = open_device();
    for (const auto& [type, tolerance] :
         {std::pair{at::kFloat, 2e-5}, {at::kHalf, 3e-3}, {at::kBFloat16, 2e-2}}) {
      // On a CPU the other types would only test LibTorch.
      if (type != at::kFloat && (low.empty() || !on_gpu())) continue;
      Tensors rounded = low;
      for (Tensor& tensor : rounded) tensor = tensor.to(type);
      const auto options = at::dtype(type).device(device->where());
      const Tensors exact = results_of(form, rounded, full, at::kDouble);
      const Tensors ours = results_of(form, rounded, full, options);
      const Tensors again = results_of(form, rounded, full, options);
      for (size_t index = 0; index < exact.size(); ++index) {
        const Tensor gap = ours[index].to(exact[index].options()) - exact[index];
        EXPECT_LE(gap.norm().item<double>(), tolerance * exact[index].norm().item<double>())
            << "result " << index << " of " << exact[index].sizes() << " in " << type;
        EXPECT_TRUE(ours[index].equal(again[index])) << index;
      }
    }
  }

  /// Most sizes allow wide loads.
  int64_t width(int64_t packs) { return up_to(4) == 1 ? up_to(8 * packs) : 8 * up_to(packs); }

  static Tensor map(int64_t batch, int64_t channels, at::IntArrayRef size) {
    return at::randn({batch, size[0], size[1], channels}).permute({0, 3, 1, 2});
  }
  static Tensor weight(int64_t outputs, int64_t inputs, int64_t side) {
    return map(outputs, inputs, {side, side}) / std::sqrt(inputs * side * side);
  }
};

TEST_P(MapOperations, ConvolutionsMatchStockOperators) {
  at::globalContext().setDeterministicCuDNN(true);
  for (int round = 0; round < 24; ++round) {
    const int64_t groups = round % 4 == 0 ? up_to(4) : 1;
    const int64_t stride = up_to(2);
    const bool is_large = has_time_for_large() && round % 8 == 1;
    const int64_t inputs = width(is_large ? 3 : round % 2 == 0 ? 5 : 16);
    const std::array size = {up_to(20) + (is_large ? 380 : 0), up_to(20) + (is_large ? 380 : 0)};
    expect_right(
        [&](const Tensors& low, const Tensors&) {
          return Tensors{ops::convolve(low[0], low[1], stride, groups)};
        },
        {map(up_to(3), groups * inputs, size), weight(groups * width(is_large         ? 4
                                                                     : round % 2 == 0 ? 16
                                                                                      : 5),
                                                      inputs, round % 3 == 0 ? 1 : 3)});
  }
}

TEST_P(MapOperations, UnitsMatchStockOperators) {
  at::globalContext().setDeterministicCuDNN(true);
  for (int round = 0; round < 24; ++round) {
    const int64_t stride = up_to(2);
    const bool is_large = has_time_for_large() && round % 8 == 1;
    const int64_t batch = 1 + up_to(2);
    const std::array size = {4 + up_to(12) + (is_large ? 280 : 0),
                             4 + up_to(12) + (is_large ? 280 : 0)};
    const int64_t outputs = round % 12 == 11 ? 328 : width(is_large ? 3 : 8);
    const int64_t pieces = is_large ? 1 : up_to(5);
    const int64_t branches = up_to(2);
    const bool has_residual = up_to(2) == 1;
    const int64_t groups = branches == 1 && outputs % 16 == 0 && round % 3 != 0 ? 2 : 1;
    Tensors low;
    Tensors full;
    int64_t inputs = 0;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t channels = round % 12 == 11 ? 160
                               : round % 3 == 0 ? width(3)
                                                : 8 * groups * up_to(3);
      low.push_back(map(batch, 2 * channels, size) + 0.5);
      inputs += channels;
    }
    for (int64_t branch = 0; branch < branches; ++branch) {
      low.push_back(weight(outputs, inputs / groups, branch == 1 || round % 4 == 0 ? 1 : 3));
      full.insert(full.end(), {at::rand({outputs}) + 0.5, at::randn({outputs})});
    }
    if (has_residual)
      low.push_back(map(batch, outputs, {(size[0] - 1) / stride + 1, (size[1] - 1) / stride + 1}));

    const Form trained_then_run = [&](const Tensors& maps, const Tensors& norms) {
      Tensors halves(pieces);
      for (int64_t piece = 0; piece < pieces; ++piece) halves[piece] = maps[piece].chunk(2, 1)[1];
      std::vector<ops::Branch> all(branches);
      for (int64_t branch = 0; branch < branches; ++branch) {
        all[branch] = {maps[pieces + branch], norms[2 * branch], norms[2 * branch + 1],
                       at::full_like(norms[0], 0.25), at::ones_like(norms[0])};
      }
      const auto run = [&](bool training) {
        const c10::AutoGradMode mode(training);
        return ops::unit(halves, all, has_residual ? maps.back() : Tensor(),
                         {stride, groups, training, 0.3, 1e-3});
      };
      return Tensors{run(true), run(false), all.back().running_mean, all.back().running_variance};
    };
    SCOPED_TRACE(round);
    expect_right(trained_then_run, low, full);
  }
}

TEST_P(MapOperations, PoolingMatchesStockOperatorsAlsoWithTies) {
  for (int round = 0; round < 12; ++round) {
    const Tensor input = map(up_to(3), width(5), {1 + up_to(20), 1 + up_to(70)}).round();
    const int64_t window = 1 + 2 * up_to(2);
    const int64_t stride = up_to(2);
    expect_right([](const Tensors& low, const Tensors&) { return Tensors{ops::smooth(low[0])}; },
                 {input});
    expect_right([](const Tensors& low, const Tensors&) { return Tensors{ops::upsample(low[0])}; },
                 {input});
    expect_right([&](const Tensors& low,
                     const Tensors&) { return Tensors{ops::max_pool(low[0], window, stride)}; },
                 {input});
  }
}

TEST_P(MapOperations, AnchorLossesMatchStockOperatorsWithTinyHugeAndNoBoxes) {
  constexpr std::array<int64_t, 3> strides = {8, 16, 32};
  for (int round = 0; round < 8; ++round) {
    const int64_t side = 32 * up_to(7);
    const int64_t batch = up_to(3);
    const int64_t rows = up_to(30);
    const int64_t classes = up_to(11);
    const Tensor sizes = at::rand({batch, rows, 2}).pow(2) * (side - 2) + 2;
    const Tensor corners = at::rand_like(sizes) * (side - sizes);
    const Tensor labels =
        at::randint(round == 0 ? -1 : -2, round == 0 ? 0 : classes, {batch, rows, 1}, at::kFloat);
    const Tensor targets =
        at::cat({labels.clamp_min(-1), at::cat({corners, corners + sizes}, 2) * (labels >= 0)}, 2);
    const int64_t anchors = ops::Anchors(side, strides, at::kCPU).centres.size(0);
    const Tensor nearer_first = at::arange(ops::distance_bins) * -0.2 * round;
    SCOPED_TRACE(round);
    expect_right(
        [&](const Tensors&, const Tensors& logits) {
          return Tensors{ops::anchor_losses(logits[0], logits[1], targets.to(logits[0].options()),
                                            {side, strides, logits[0].device()})};
        },
        {},
        {at::randn({batch, anchors, 4, ops::distance_bins}) + nearer_first,
         at::randn({batch, anchors, classes}) - 2});
  }
}

TEST_P(MapOperations, ALongChainHasTheSameGradientsOnSideStreams) {
  at::globalContext().setDeterministicCuDNN(true);
  const auto device = open_device();
  const auto low = at::dtype(on_gpu() ? at::kBFloat16 : at::kFloat).device(device->where());
  // Large enough for memory to be reused while the backward runs.
  const int64_t size = has_time_for_large() ? 200 : 8;
  const Tensor input = map(8, 32, {size, size}).to(low);
  Tensors weights;
  for (int layer = 0; layer < 6; ++layer) {
    for (const auto& [outputs, inputs] : {std::pair(96, 32), {96, 96}, {32, 96}})
      weights.push_back(weight(outputs, inputs, 3).to(low).requires_grad_());
  }
  const auto loss = [&] {
    Tensor last = input;
    for (const Tensor& own : weights) {
      const Tensor ones = at::ones({own.size(0)}, low.dtype(at::kFloat));
      last = ops::unit(last, ops::Branch{own, ones, ones, ones.clone(), ones.clone()}, {},
                       {1, 1, true, 0.1, 1e-3});
    }
    return (last * input).sum(at::kFloat);
  };
  const Tensors aside = torch::autograd::grad({loss()}, weights);
  loss().backward();
  for (size_t index = 0; index < weights.size(); ++index)
    EXPECT_TRUE(aside[index].equal(weights[index].grad())) << index;
}

RUN_ON_A_SMALL_GPU_TOO(MapOperations);

}  // namespace
}  // namespace reprise::testing
