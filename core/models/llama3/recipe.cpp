#include "models/llama3/recipe.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include "base/error.h"
#include "data/token_data.h"
#include "models/llama3/sampler.h"

namespace reprise::models::llama3 {
namespace {

class LlamaRecipe final : public Recipe {
 public:
  LlamaRecipe(const run::RunConfig& config, at::Device device)
      : config_(config),
        network_(Architecture(config.architecture), parameters_),
        data_({config.data, config.data_format, config.seq_len, network_.sizes().vocabulary,
               static_cast<uint64_t>(config.seed)}),
        turns_(network_.turns(config.seq_len).to(device)) {}

  Parameters& parameters() override { return parameters_; }
  std::string describe_data() const override { return data_.describe(); }
  std::string unit() const override { return "tokens"; }
  double batches_per_epoch() const override {
    return static_cast<double>(data_.windows_per_epoch()) / static_cast<double>(config_.batch);
  }

  Batch batch(int64_t index, const Staging& staging) override {
    const at::Tensor windows = staging({config_.batch, config_.seq_len + 1}, at::kInt);
    for (int64_t row = 0; row < config_.batch; ++row) {
      data_.read_training_window(index * config_.batch + row, row_of(windows, row));
    }
    return {windows, config_.batch * config_.seq_len};
  }

  Tree forward(const Tree& batch) override {
    return network_.logits(batch.tensor().narrow(1, 0, config_.seq_len), turns_);
  }

  at::Tensor loss(const Tree& outputs, const Tree& batch) override {
    const at::Tensor labels = batch.tensor().narrow(1, 1, config_.seq_len);
    return ops::cross_entropy(outputs.tensor(), labels);
  }

  Evaluation evaluate(const Repeat& repeat) override {
    const double loss = validation_loss(repeat);
    return {{{"loss", loss}, {"perplexity", std::exp(loss)}}, sample(repeat), -loss};
  }

 private:
  static int32_t* row_of(const at::Tensor& windows, int64_t row) {
    return windows.data_ptr<int32_t>() + row * windows.stride(0);
  }

  /// Over windows that are spread evenly through the validation part.
  double validation_loss(const Repeat& repeat) {
    const int64_t available = data_.validation_windows();
    const int64_t count =
        std::min(available, std::min(config_.eval_batches, available) * config_.batch);
    const graph::Function mean_loss = [this](const Tree& inputs) {
      return Tree(loss(forward(inputs[0]), inputs[0]));
    };
    at::Tensor sum = at::zeros({}, turns_.options().dtype(at::kDouble));
    for (int64_t first = 0; first < count; first += config_.batch) {
      const int64_t rows = std::min(config_.batch, count - first);
      const at::Tensor windows = at::empty({rows, config_.seq_len + 1}, at::kInt);
      for (int64_t row = 0; row < rows; ++row) {
        data_.read_validation_window((first + row) * (available / count), row_of(windows, row));
      }
      sum.add_(repeat("validation", mean_loss, Tree::list({windows})).tensor(), rows);
    }
    return sum.item<double>() / static_cast<double>(count);
  }

  std::string sample(const Repeat& repeat) {
    if (config_.sample_tokens == 0) return {};
    const int64_t vocabulary = network_.sizes().vocabulary;
    if (!sampler_) {
      sampler_.emplace(
          network_,
          Sampler::Options{
              .length = config_.sample_tokens,
              .context = config_.seq_len,
              .choices = data_.is_text() ? std::min<int64_t>(vocabulary, 256) : vocabulary,
              .seed = static_cast<uint64_t>(config_.seed)},
          parameters_.front().tensor.options());
    }
    const bool knows_line_ends = data_.is_text() && vocabulary > '\n';
    const std::vector<int64_t> tokens = sampler_->continue_from(knows_line_ends ? '\n' : 0, repeat);
    return data_.is_text() ? std::string(tokens.begin(), tokens.end())
                           : fmt::to_string(fmt::join(tokens, " "));
  }

  run::RunConfig config_;
  Parameters parameters_;
  Network network_;
  data::TokenData data_;
  at::Tensor turns_;
  std::optional<Sampler> sampler_;
};

Model model_of(const std::string& name, const std::array<double, 9>& sizes, const char* lr) {
  constexpr std::array keys = {"hidden_size",         "num_hidden_layers", "num_attention_heads",
                               "num_key_value_heads", "intermediate_size", "vocab_size",
                               "tie_word_embeddings", "rope_theta",        "rope_scaling_factor"};
  std::map<std::string, double> architecture = {{"head_dim", 0}, {"rms_norm_eps", 1e-5}};
  for (size_t index = 0; index < keys.size(); ++index) architecture[keys[index]] = sizes[index];
  run::Settings defaults = {{"model", name},   {"steps", "2000"},       {"lr", lr},
                            {"beta2", "0.95"}, {"weight_decay", "0.1"}, {"clip", "1"}};
  for (const auto& [key, size] : architecture) {
    defaults[std::string(run::architecture_prefix) + key] = fmt::to_string(size);
  }
  return {name, defaults,
          [architecture] {
            Parameters parameters;
            const Network network(Architecture(architecture), parameters);
            return count_trained(parameters);
          },
          [](const RecipeSetup& setup) {
            if (setup.config.batch == 0)
              throw InputError("batch: a language model needs a number above 0");
            return std::make_unique<LlamaRecipe>(setup.config, setup.device.where());
          }};
}

}  // namespace

std::vector<Model> sizes() {
  return {model_of("llama3-debug", {256, 6, 16, 0, 768, 2048, 0, 500000, 8}, "8e-4"),
          model_of("smollm2-135m", {576, 30, 9, 3, 1536, 49152, 1, 100000, 1}, "3e-4"),
          model_of("llama3-1b", {2048, 16, 32, 8, 8192, 128256, 1, 500000, 32}, "3e-4"),
          model_of("llama3-8b", {4096, 32, 32, 8, 14336, 128256, 0, 500000, 8}, "3e-4")};
}

}  // namespace reprise::models::llama3
