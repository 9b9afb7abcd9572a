#include <ATen/ATen.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include "engine_support/harness.h"

namespace reprise::testing {
namespace {

using at::Tensor;

class Operations : public OnDevice {
 protected:
  /// Half of the sizes allow wide loads.
  int64_t width(int64_t most) { return up_to(most) * (up_to(2) == 1 ? 8 : 1); }
};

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
    store.make_room_for_sums();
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
      store.add_gradients(store.locate(gradients));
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

TEST_P(Operations, UpdateTakesFreshGradientsAsIfAddedAndKeepsTheWorkingCopy) {
  const auto device = open_device();
  std::array<models::Parameters, 2> parameters;
  for (int index = 0; index < 100; ++index) {
    parameters[0].push_back({.parts = {{std::to_string(index), {width(300)}, models::normal(1)}},
                             .full_precision = index % 3 == 0});
  }
  parameters[1] = parameters[0];
  train::Store summing(parameters[0], *device, at::kBFloat16, {.optimizer = "adamw", .ema = 0.5});
  summing.make_room_for_sums();
  train::Store direct(parameters[1], *device, at::kBFloat16, {.optimizer = "adamw", .ema = 0.5});
  for (train::Store* store : {&summing, &direct}) {
    store->initialize(1);
    store->refresh_working_copy();
  }
  const Tensor hyper = at::tensor({0.1F, 0.9F, 0.95F, 0.1F, 50.0F, 0.5F, 0.0F}).to(device->where());
  for (int step = 0; step < 4; ++step) {
    // Some are missing, and some start at odd addresses.
    std::vector<Tensor> gradients;
    for (const Tensor& weight : direct.trainable()) {
      const Tensor drawn = at::randn({weight.numel() + 1}, weight.options());
      gradients.push_back(up_to(30) == 1 ? Tensor()
                                         : drawn.narrow(0, up_to(2) - 1, weight.numel()));
    }
    summing.add_gradients(summing.locate(gradients));
    summing.update(hyper);
    direct.update(hyper, direct.locate(gradients));
  }
  EXPECT_TRUE(identical(direct.state(), summing.state()));
  const auto named = direct.named(direct.state());
  for (const models::Parameter& parameter : parameters[1]) {
    EXPECT_TRUE(
        parameter.tensor.equal(named.at(parameter.parts[0].name).to(parameter.tensor.dtype())));
  }
}

RUN_ON_BOTH_DEVICES(Operations);

}  // namespace
}  // namespace reprise::testing
