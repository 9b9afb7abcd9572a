#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>
#include <torch/csrc/autograd/autograd.h>

#include "data/weights.h"
#include "engine_support/harness.h"
#include "models/llama3/sampler.h"
#include "train/checkpoints.h"

namespace reprise::testing {
namespace {

class Llama3 : public OnDevice {
 protected:
  static run::Settings small(const run::Settings& changes = {}) {
    return run::overlay({{"model", "llama3-debug"},
                         {"data", "builtin:stories"},
                         {"steps", "12"},
                         {"batch", "4"},
                         {"seq_len", "32"},
                         {"eval_batches", "4"},
                         {"sample_tokens", "40"},
                         {"architecture.hidden_size", "64"},
                         {"architecture.num_hidden_layers", "2"},
                         {"architecture.num_attention_heads", "4"},
                         {"architecture.num_key_value_heads", "2"},
                         {"architecture.intermediate_size", "128"},
                         {"architecture.vocab_size", "256"}},
                        changes);
  }

  void expect_matches_transformers(run::Settings settings) {
    const TempFolder folder;
    settings["seq_len"] = "300";
    const auto trainer = make_trainer(settings);
    const models::llama3::Architecture sizes(trainer->config().architecture);
    std::map<std::string, double> config = trainer->config().architecture;
    config["head_dim"] = static_cast<double>(sizes.head_size);
    config["num_key_value_heads"] = static_cast<double>(sizes.key_heads);
    std::vector<std::string> members;
    members.reserve(config.size());
    for (const auto& [key, size] : config) members.push_back(fmt::format("\"{}\":{}", key, size));
    const Process::Result made =
        run_reference("llama.py", {folder.path(), fmt::format("{{{}}}", fmt::join(members, ","))});
    ASSERT_EQ(made.status, 0) << made.err;

    train::load_weights(trainer->store(), data::read_weights(folder.path()), folder.path());
    const auto expected = data::read_safetensors(folder / "results.safetensors").tensors;
    const graph::Tree batch = expected.at("windows").to(trainer->device().where());
    const graph::Tree logits = trainer->recipe().forward(batch);
    EXPECT_LT((logits.tensor().cpu() - expected.at("logits")).abs().max().item<float>(), 1e-4);
    const at::Tensor loss = trainer->recipe().loss(logits, batch);
    EXPECT_NEAR(loss.item<float>(), expected.at("loss").item<float>(), 1e-5);
    const auto gradients = torch::autograd::grad({loss}, trainer->store().trainable());
    for (size_t index = 0; index < gradients.size(); ++index) {
      std::vector<at::Tensor> parts;
      for (const auto& part : trainer->recipe().parameters()[index].parts)
        parts.push_back(expected.at(part.name));
      EXPECT_LT(
          ((gradients[index].cpu() - at::cat(parts)).norm() / at::cat(parts).norm()).item<float>(),
          1e-4);
    }
  }
};

TEST_P(Llama3, LogitsLossAndGradientsMatchTransformers) {
  REQUIRE_REFERENCE_PYTHON();
  expect_matches_transformers({{"model", "llama3-debug"}, {"data", "builtin:stories"}});
  expect_matches_transformers(small(
      {{"architecture.tie_word_embeddings", "true"}, {"architecture.rope_scaling_factor", "32"}}));
}

TEST_P(Llama3, EveryTierEqualsEagerWithValidationAndSamples) {
  for (const char* tier : {"on", "network"}) {
    const Trained run = expect_equals_eager(
        {small({{"cuda_graph", tier}, {"eval_every", "5"}, {"precision", "bf16"}})});
    EXPECT_EQ(run.count(run::StepMode::replay), 9);
    EXPECT_EQ(run.history.evaluations.at(0).sample.size(), 40);
  }
  EXPECT_THAT(train({.settings = small(), .task = run::Task::check}).history.checks.at(0).blockers,
              ::testing::IsEmpty());
}

TEST_P(Llama3, LearnsShakespeare) {
  REQUIRE_TEST_DATA();
  const run::Settings text = {
      {"model", "llama3-debug"}, {"data", test_data() / "tinyshakespeare.txt"}, {"steps", "600"}};
  const Trained run = train(
      {on_gpu() ? text
                : run::overlay(small({{"batch", "16"}, {"lr", "0.01"}, {"cuda_graph", "off"}}),
                               run::overlay(text, {{"steps", "1200"}}))});
  EXPECT_LT(run.history.evaluations.back().metrics.at("loss"), 2.0);
}

TEST_P(Llama3, TheCachedSamplerAgreesWithAFullForwardPass) {
  const auto device = open_device();
  const run::RunConfig config =
      run::make_config(models::find_model("llama3-debug").defaults, small());
  models::Parameters parameters;
  const models::llama3::Network network(models::llama3::Architecture(config.architecture),
                                        parameters);
  train::Store store(parameters, *device, at::kFloat, config);
  store.initialize(3);
  const at::NoGradGuard no_gradients;
  store.state().at("values").mul_(4);
  models::llama3::Sampler sampler(
      network, {.length = 20, .context = 32, .choices = 256, .temperature = 1e-6},
      parameters[0].tensor.options());
  std::vector<int64_t> tokens = sampler.continue_from(
      7, [&](const std::string&, const graph::Function& function, const graph::Tree& inputs) {
        return function(inputs.transformed(
            [&](const at::Tensor& tensor) { return tensor.to(device->where()); }));
      });
  tokens.insert(tokens.begin(), 7);
  const at::Tensor all = at::tensor(tokens).to(device->where());
  const at::Tensor likeliest =
      network.logits(all.unsqueeze(0), network.turns(21).to(device->where()))[0].argmax(1);
  EXPECT_TRUE(likeliest.slice(0, 0, 20).equal(all.slice(0, 1)));
}

TEST_P(Llama3, RefusesSizesThatDoNotFit) {
  const auto with = [&](const run::Settings& changes) {
    return [=, this] { make_trainer(small(changes)); };
  };
  EXPECT_THAT(with({{"architecture.num_attention_heads", "6"}}), throws<InputError>("no multiple"));
  EXPECT_THAT(with({{"architecture.hidden_size", "0"}}),
              throws<InputError>("hidden_size: must be above 0"));
  EXPECT_THAT(
      with({{"architecture.hidden_size", "65536"}, {"architecture.num_hidden_layers", "40"}}),
      throws<InputError>("optimizer state need"));
  EXPECT_THAT(with({{"freeze", "model.layers.0.self_attn.q_proj"}}),
              throws<InputError>("one matrix"));
}

RUN_ON_BOTH_DEVICES(Llama3);

}  // namespace
}  // namespace reprise::testing
