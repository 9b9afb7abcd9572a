#include "engine_support/toy_recipe.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rand_like.h>

namespace reprise::testing {
namespace {

using models::Parameter;
using models::Tree;
using profile::Phase;

class ToyRecipe final : public models::Recipe {
 public:
  explicit ToyRecipe(Toy toy) : toy_(std::move(toy)) {}

  models::Parameters& parameters() override { return parameters_; }
  std::string describe_data() const override { return "noise"; }
  std::string unit() const override { return "images"; }
  double batches_per_epoch() const override { return 10; }

  models::Batch batch(int64_t index, const models::Staging& staging) override {
    const int64_t size = toy_.batch_sizes[index % toy_.batch_sizes.size()];
    at::Tensor images = staging({size, 2, 6, 6}, at::kFloat);
    images.normal_(0, 1, at::detail::createCPUGenerator(index));
    if (toy_.on_batch) toy_.on_batch(index, images);
    uses_side_head_ = toy_.uses_side_head && toy_.uses_side_head(index);
    return {Tree::map({{"images", images}}), size};
  }

  Tree prepare(const Tree& batch) override {
    const at::Tensor& images = batch["images"].tensor();
    return Tree::map({{"images", images + at::rand_like(images) / 100}});
  }

  Tree forward(const Tree& batch) override { return run(batch["images"].tensor(), true); }

  at::Tensor loss(const Tree& outputs, const Tree& batch) override {
    const profile::Scope scope("criterion");
    const at::Tensor guess = outputs["main"].tensor().to(at::kFloat);
    meddle(Phase::loss, guess);
    at::Tensor loss =
        (guess - batch["images"].tensor().mean({1, 2, 3}).unsqueeze(1)).square().mean();
    // A plain sum hands back a gradient with no memory of its own.
    return uses_side_head_ ? loss + outputs["side"][0].tensor().sum().to(at::kFloat) / 100 : loss;
  }

  models::Evaluation evaluate(const models::Repeat& repeat) override {
    const graph::Function score = [this](const Tree& inputs) {
      return Tree(run(inputs[0].tensor(), false)["main"].tensor().to(at::kFloat).square().mean());
    };
    double loss = 0;
    for (int seed = 0; seed < 4; ++seed) {
      const at::Tensor images =
          at::empty({3, 2, 6, 6}).normal_(0, 1, at::detail::createCPUGenerator(seed));
      loss += repeat("validation", score, Tree::list({images})).tensor().item<double>();
    }
    return {{{"loss", loss}}, "", -loss};
  }

 private:
  void meddle(Phase phase, const at::Tensor& tensor) const {
    if (toy_.meddle) toy_.meddle(phase, tensor);
  }

  Tree run(const at::Tensor& images, bool training) {
    at::Tensor hidden;
    {
      const profile::Scope scope("body");
      hidden = at::conv2d(images.to(convolution_.tensor.scalar_type()), convolution_.tensor);
      meddle(training ? Phase::forward : Phase::none, hidden);
      if (hidden.requires_grad()) {
        hidden.register_hook(
            [this](const at::Tensor& gradient) { meddle(Phase::backward, gradient); });
      }
      hidden = at::batch_norm(hidden, gain_.tensor, bias_.tensor, mean_.tensor, variance_.tensor,
                              training, 0.1, 1e-5, true);
      if (training) count_.tensor.add_(1);
      hidden = at::dropout(hidden.relu(), 0.25, training).flatten(1);
    }
    const profile::Scope scope("head");
    return Tree::map(
        {{"main", at::linear(hidden, head_.tensor)},
         {"side", Tree::list({at::linear(hidden, side_.tensor), Tree::value(int64_t{7})})},
         {"constant", hidden.detach().sum()}});
  }

  Parameter& add(const std::string& name, std::vector<int64_t> shape,
                 models::Initializer initialize, Parameter::Role role = Parameter::Role::trained) {
    const bool is_norm = name.starts_with("body.norm");
    return parameters_.emplace_back(
        Parameter{.parts = {{name, std::move(shape), std::move(initialize)}},
                  .role = role,
                  .full_precision = is_norm,
                  .lr_scale = is_norm ? 2.0F : 1.0F,
                  .decay_scale = is_norm ? 0.0F : 1.0F});
  }

  Toy toy_;
  bool uses_side_head_ = false;
  models::Parameters parameters_;
  Parameter& convolution_ = add("body.conv.weight", {8, 2, 3, 3}, models::normal(0.3));
  Parameter& gain_ = add("body.norm.weight", {8}, models::constant(1));
  Parameter& bias_ = add("body.norm.bias", {8}, models::constant(0));
  Parameter& mean_ = add("body.norm.mean", {8}, models::constant(0), Parameter::Role::buffer);
  Parameter& variance_ =
      add("body.norm.variance", {8}, models::constant(1), Parameter::Role::buffer);
  Parameter& count_ = add("body.norm.count", {}, {}, Parameter::Role::counter);
  Parameter& head_ = add("head.weight", {3, 128}, models::normal(0.05));
  Parameter& side_ = add("side.weight", {3, 128}, models::normal(0.05));
};

}  // namespace

std::unique_ptr<models::Recipe> make_toy(const Toy& toy) {
  return std::make_unique<ToyRecipe>(toy);
}

bool is_hooked() { return c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Fake); }

}  // namespace reprise::testing
