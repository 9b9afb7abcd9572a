#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include <random>

#include "engine_support/harness.h"
#include "ops/transformer.h"

namespace reprise::testing {
namespace {

using at::Tensor;

class Operations : public OnDevice {
 protected:
  using Form = std::function<Tensor(const Tensor&)>;

  /// Compares `fused` on the device with `stock` in double on the host, forward and backward.
  void expect_same(at::IntArrayRef shape, const Form& fused, const Form& stock) {
    const auto device = open_device();
    for (const auto& [type, tolerance] :
         {std::pair{at::kFloat, 1e-5}, {at::kHalf, 4e-3}, {at::kBFloat16, 3e-2}}) {
      const Tensor drawn = at::randn(shape).to(type);
      const Tensor input = drawn.to(device->where()).detach().requires_grad_();
      const Tensor exact = drawn.to(at::kDouble).requires_grad_();
      const Tensor output = fused(input);
      const Tensor expected = stock(exact);
      const Tensor outer = at::randn(expected.sizes()).to(type);
      const auto near = [&](const Tensor& a, const Tensor& b) {
        return a.to(b.options()).allclose(b, tolerance, tolerance);
      };
      EXPECT_TRUE(near(output, expected)) << type << shape;
      EXPECT_TRUE(near(torch::autograd::grad({output}, {input}, {outer.to(output.options())})[0],
                       torch::autograd::grad({expected}, {exact}, {outer.to(at::kDouble)})[0]))
          << type << shape;
    }
  }

  int64_t up_to(int64_t most) { return 1 + static_cast<int64_t>(random() % most); }
  /// Half of the sizes allow wide loads.
  int64_t width(int64_t most) { return up_to(most) * (up_to(2) == 1 ? 8 : 1); }

  std::mt19937 random{2027};  // NOLINT(bugprone-random-generator-seed)
};

TEST_P(Operations, SwigluMatchesStockOperators) {
  for (int round = 0; round < 8; ++round) {
    expect_same({up_to(3), up_to(40), 2 * width(50)}, ops::swiglu,
                [](const Tensor& x) { return at::silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1]; });
  }
}

TEST_P(Operations, CrossEntropyMatchesStockOperators) {
  for (int round = 0; round < 8; ++round) {
    const int64_t classes = width(700);
    const Tensor labels = at::randint(classes, {up_to(30)}, at::kLong);
    expect_same(
        {labels.size(0), classes},
        [&](const Tensor& x) { return ops::cross_entropy(x, labels.to(x.device(), at::kInt)); },
        [&](const Tensor& x) {
          return at::cross_entropy_loss(x, labels, {}, at::Reduction::None);
        });
  }
}

TEST_P(Operations, RotaryMatchesComplexMultiplication) {
  for (int round = 0; round < 8; ++round) {
    const int64_t keys = up_to(3);
    const int64_t queries = keys * up_to(3);
    const Tensor angles = at::rand({up_to(20), width(5)}) * 6;
    expect_same(
        {up_to(3), angles.size(0), queries + 2 * keys, 2 * angles.size(1)},
        [&](const Tensor& x) {
          const auto heads =
              ops::rotary_heads(x, at::stack({angles.cos(), angles.sin()}).to(x.device()), queries);
          return at::cat({heads.queries, heads.keys, heads.values}, 1);
        },
        [&](const Tensor& x) {
          const auto halves = x.transpose(1, 2).slice(1, 0, -keys).chunk(2, 3);
          const Tensor turned =
              at::complex(halves[0], halves[1]) * at::polar(at::ones_like(angles), angles);
          return at::cat(
              {at::cat({at::real(turned), at::imag(turned)}, 3), x.transpose(1, 2).slice(1, -keys)},
              1);
        });
  }
}

std::unique_ptr<torch::optim::Optimizer> stock_optimizer(const std::string& rule,
                                                         const Tensor& weight, double lr,
                                                         double decay) {
  using namespace torch::optim;
  if (rule == "adamw") {
    return std::make_unique<AdamW>(std::vector{weight},
                                   AdamWOptions(lr).betas({0.9, 0.95}).weight_decay(decay));
  }
  return std::make_unique<SGD>(
      std::vector{weight},
      SGDOptions(lr).momentum(0.9).nesterov(rule == "nesterov").weight_decay(decay));
}

TEST_P(Operations, UpdateMatchesTorchOptimWithGroupsClippingAndAnAverage) {
  for (const char* rule : {"adamw", "sgd", "nesterov"}) {
    const auto device = open_device();
    models::Parameters parameters;
    // More than one kernel's arguments hold.
    for (int index = 0; index < 100; ++index) {
      parameters.push_back({.parts = {{std::to_string(index), {width(900)}, models::normal(1)}},
                            .lr_scale = index % 2 == 0 ? 1.0F : 3.0F,
                            .decay_scale = index % 3 == 0 ? 0.0F : 1.0F});
    }
    train::Store store(parameters, *device, at::kFloat, {.optimizer = rule, .ema = 0.5});
    store.initialize(1);
    store.reset_average();
    std::vector<Tensor> weights;
    std::vector<Tensor> averages;
    std::vector<std::unique_ptr<torch::optim::Optimizer>> optimizers;
    for (const models::Parameter& parameter : parameters) {
      weights.push_back(parameter.tensor.detach().to(at::kCPU, at::kDouble));
      averages.push_back(weights.back().clone());
      optimizers.push_back(stock_optimizer(rule, weights.back(), 0.01 * parameter.lr_scale,
                                           0.1 * parameter.decay_scale));
    }
    for (int step = 0; step < 5; ++step) {
      std::vector<Tensor> gradients;
      double squares = 0;
      for (Tensor& weight : weights) {
        weight.mutable_grad() = at::randn_like(weight);
        squares += weight.grad().square().sum().item<double>();
        gradients.push_back(weight.grad().to(device->where(), at::kFloat));
      }
      store.add_gradients(gradients);
      store.update(at::tensor({0.01F, 0.9F, 0.95F, 0.1F, 50.0F, 0.5F, 0.0F}).to(device->where()));
      for (size_t index = 0; index < weights.size(); ++index) {
        weights[index].grad().mul_(50 / std::sqrt(squares));
        optimizers[index]->step();
        averages[index].lerp_(weights[index], 0.5);
      }
    }
    const auto named = store.named(store.state());
    for (size_t index = 0; index < weights.size(); ++index) {
      const auto ours = [&](const char* prefix) {
        return named.at(prefix + std::to_string(index)).to(at::kCPU, at::kDouble);
      };
      ASSERT_TRUE(ours("").allclose(weights[index], 1e-5, 1e-5)) << rule << index;
      ASSERT_TRUE(ours("ema.").allclose(averages[index], 1e-5, 1e-5)) << rule << index;
    }
  }
}

RUN_ON_BOTH_DEVICES(Operations);

}  // namespace
}  // namespace reprise::testing
