#include "models/exported/recipe.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <numeric>

#include "models/exported/state.h"
#include "models/exported/translation.h"
#include "models/exported/wiring.h"

namespace reprise::models::exported {
namespace {

std::vector<std::string> cautions(const Program& training, const Program& validation) {
  std::vector<std::string> notes;
  if (training.is_in_training == false) {
    notes.emplace_back(
        "The model was exported in eval mode, so dropout is off and running statistics stay as "
        "they are. To change that, call train() before the export.");
  }
  for (const Program::Input& input : training.inputs) {
    if (input.is_used) continue;
    notes.push_back(fmt::format(
        "The model does not use its input '{}'. If the export was given one tensor for two inputs, "
        "it has merged them; give it a clone.",
        input.name));
  }
  if (!validation.always_random.empty()) {
    notes.push_back(fmt::format(
        "{} draws random numbers in validation too. If it should not, give an export in eval mode "
        "as eval_model.",
        validation.always_random));
  }
  return notes;
}

class ExportedRecipe final : public Recipe {
 public:
  ExportedRecipe(const Archive& archive, const Archive& for_validation, const RecipeSetup& setup)
      : config_(setup.config),
        device_(setup.device),
        training_(translate(archive, device_.where(), Purpose::training)),
        validation_(translate(for_validation, device_.where(), Purpose::validation)),
        objective_(training_, config_.loss),
        validated_output_(
            Objective(validation_, objective_.needs_target() ? "mse" : "model").output()),
        feed_(connect(training_, objective_, config_)),
        validation_inputs_(match_inputs(validation_, training_)),
        state_(archive, training_) {
    if (!validates_batch_of(config_.batch))
      throw InputError("{}: its inputs have other shapes than those of {}", validation_.file,
                       training_.file);
    state_.share_with(for_validation, validation_);
    if (setup.weights) state_.rename_as_in_checkpoints(*setup.weights, config_.weights);
    feed_->load(device_.where(), setup.progress);
  }

  Parameters& parameters() override { return state_.parameters(); }
  std::map<std::string, at::Tensor> fixed_tensors() const override {
    return state_.fixed_tensors();
  }
  bool starts_afresh(const std::string& name) const override {
    return state_.is_outside_state_dict(name);
  }
  void set_precision(at::ScalarType type) override { precision_ = type; }
  std::string describe_data() const override { return feed_->describe(); }
  std::string unit() const override { return feed_->unit(); }
  double batches_per_epoch() const override {
    return static_cast<double>(feed_->samples(Split::training)) /
           static_cast<double>(config_.batch);
  }

  std::map<std::string, std::string> metadata() const override {
    std::map<std::string, std::string> all = state_.metadata();
    all.merge(feed_->metadata());
    std::map<std::string, int64_t> counts;
    for (const Instruction& instruction : training_.instructions) ++counts[instruction.name];
    for (const auto& [name, count] : counts)
      all["operators"] += fmt::format("{} {}\n", name, count);
    return all;
  }

  std::vector<std::string> notes() const override {
    std::string wiring = fmt::format("The loss is {}.", objective_.describe());
    for (size_t index = 0; index < feed_->columns().size(); ++index) {
      wiring += fmt::format(" {} gets {}.",
                            index < training_.inputs.size()
                                ? fmt::format("'{}'", training_.inputs[index].name)
                                : "The target",
                            feed_->columns()[index].source);
    }
    std::vector<std::string> all = cautions(training_, validation_);
    all.insert(all.begin(), wiring);
    return all;
  }

  Batch batch(int64_t index, const Staging& staging) override {
    std::vector<int64_t> samples(config_.batch);
    std::iota(samples.begin(), samples.end(), index * config_.batch);
    return {feed_->read(Split::training, samples, staging),
            config_.batch * feed_->units_per_sample()};
  }

  /// Gives the model's inputs and the target.
  Tree prepare(const Tree& batch) override {
    const std::vector<at::Tensor> columns = feed_->prepare(batch);
    std::vector<Tree> inputs;
    inputs.reserve(columns.size());
    // Copies, since a model may write into its inputs and a step may have to be run again.
    for (size_t index = 0; index < training_.inputs.size(); ++index) {
      inputs.emplace_back(columns[index].to(training_.inputs[index].type.element, false,
                                            /*copy=*/true, at::MemoryFormat::Contiguous));
    }
    return Tree::list(
        {Tree::list(std::move(inputs)), objective_.needs_target() ? columns.back() : at::Tensor()});
  }

  Tree forward(const Tree& batch) override {
    const at::Tensor output =
        state_.run(training_, batch[0].tensors(), precision_)[objective_.output()];
    if (output.requires_grad()) return output;
    throw InputError("{}: no gradient leads from its {} to a parameter that is trained",
                     training_.file, training_.outputs[objective_.output()].name);
  }

  at::Tensor loss(const Tree& outputs, const Tree& batch) override {
    return objective_.loss(outputs.tensor(), target_in(batch));
  }

  Evaluation evaluate(const Repeat& repeat) override {
    // Whatever the model draws, it draws the same in each validation and takes none from training.
    at::Generator generator = device_.generator();
    const auto restore =
        c10::make_scope_exit([&, before = generator.get_state()] { generator.set_state(before); });
    generator.set_current_seed(config_.seed);

    const Staging on_host = [](at::IntArrayRef shape, at::ScalarType type) {
      return at::empty(shape, type);
    };
    const graph::Function measure = [this](const Tree& inputs) {
      return metrics_of(prepare(inputs[0]));
    };
    at::Tensor sums;
    for (const std::vector<int64_t>& samples : validation_batches()) {
      const Tree batch = feed_->read(Split::validation, samples, on_host);
      const at::Tensor part = repeat("validation", measure, Tree::list({batch})).tensor();
      const at::Tensor values = part[0];
      const at::Tensor weights = at::where(part[1].lt(0), std::ssize(samples), part[1]);
      const at::Tensor weighted =
          at::stack({at::where(weights.gt(0), values.mul(weights), 0), weights});
      sums = sums.defined() ? sums.add(weighted) : weighted;
    }
    const at::Tensor means = sums[0].div(sums[1]).cpu();
    Evaluation evaluation;
    for (int64_t index = 0; index < means.numel(); ++index)
      evaluation.metrics.emplace(metric_names_[index], means[index].item<double>());
    evaluation.score = -evaluation.metrics.at("loss");
    return evaluation;
  }

 private:
  at::Tensor target_in(const Tree& batch) const {
    return objective_.needs_target() ? batch[1].tensor() : at::Tensor();
  }

  bool validates_batch_of(int64_t rows) const {
    std::vector<Column> columns;
    columns.reserve(validation_inputs_.size());
    for (const size_t index : validation_inputs_) columns.push_back(feed_->columns()[index]);
    return takes_batch(validation_, columns, rows);
  }

  /// Spread evenly through the validation part. Where the model takes no short batch, the rest is
  /// left out, or repeated if there is nothing else.
  std::vector<std::vector<int64_t>> validation_batches() const {
    const int64_t available = feed_->samples(Split::validation);
    int64_t count = std::min(available, std::min(config_.eval_batches, available) * config_.batch);
    const int64_t rest = count % config_.batch;
    // Export assumes that a dynamic size is not 1.
    if (rest == 1 || !validates_batch_of(rest)) count = std::max(count - rest, config_.batch);
    std::vector<std::vector<int64_t>> batches;
    for (int64_t index = 0; index < count; ++index) {
      if (index % config_.batch == 0) batches.emplace_back();
      batches.back().push_back(index * available / count);
    }
    return batches;
  }

  /// The loss, the accuracy and each single number that the model returns, named in
  /// `metric_names_`; and below each, the labels that it is the mean of, or -1 for the samples.
  Tree metrics_of(const Tree& batch) {
    std::vector<at::Tensor> inputs;
    inputs.reserve(validation_inputs_.size());
    for (const size_t index : validation_inputs_) inputs.push_back(batch[0][index].tensor());
    const std::vector<at::Tensor> outputs = state_.run(validation_, inputs, precision_);
    std::vector<at::Tensor> values;
    std::vector<at::Tensor> weights;
    metric_names_.clear();
    const auto add = [&](const std::string& name, const at::Tensor& value,
                         const at::Tensor& weight = {}) {
      if (!value.defined() || value.dim() > 0) return;
      metric_names_.push_back(name);
      values.push_back(value.to(at::kDouble));
      weights.push_back(weight.defined() ? weight.to(at::kDouble) : values.back().new_full({}, -1));
    };
    const at::Tensor labels = objective_.counted_labels(validation_, inputs, target_in(batch));
    add("loss", objective_.loss(outputs[validated_output_], target_in(batch)), labels);
    add("accuracy", objective_.accuracy(outputs[validated_output_], target_in(batch)), labels);
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (index != validated_output_) add(validation_.outputs[index].name, outputs[index]);
    }
    return at::stack({at::stack(values), at::stack(weights)});
  }

  run::RunConfig config_;
  graph::Device& device_;
  Program training_, validation_;
  Objective objective_;
  size_t validated_output_;
  std::unique_ptr<Feed> feed_;
  std::vector<size_t> validation_inputs_;
  State state_;
  at::ScalarType precision_ = at::kFloat;
  std::vector<std::string> metric_names_;
};

std::shared_ptr<const Archive> archive_for_validation(const run::RunConfig& config,
                                                      const std::shared_ptr<const Archive>& own) {
  return config.eval_model.empty() ? own : std::make_shared<Archive>(config.eval_model);
}

}  // namespace

Model model_in(const std::string& file) {
  const auto archive = std::make_shared<const Archive>(file);
  run::Settings defaults = usual_sizes(translate(*archive, at::kCPU, Purpose::training));
  defaults.insert({{"model", file},
                   {"steps", "2000"},
                   {"lr", "3e-4"},
                   {"weight_decay", "0.01"},
                   {"clip", "1"}});
  return {file, defaults, [archive] { return count_parameters(*archive); },
          [archive](const RecipeSetup& setup) {
            return std::make_unique<ExportedRecipe>(
                *archive, *archive_for_validation(setup.config, archive), setup);
          }};
}

run::ModelSummary summarize(const run::RunConfig& config) {
  const auto archive = std::make_shared<const Archive>(config.model);
  const Program program = translate(*archive, at::kCPU, Purpose::training);
  const unsigned kind = config.data.empty() ? run::Option::exported : kind_of_data(config.data);
  run::ModelSummary summary{.parameters = count_parameters(*archive),
                            .kind = run::Option::exported | kind,
                            .fixed = fixed_sizes(program, kind)};
  for (const Program::Input& input : program.inputs)
    summary.inputs.push_back({input.name, input.type.describe()});
  try {
    summary.notes = cautions(program, translate(*archive_for_validation(config, archive), at::kCPU,
                                                Purpose::validation));
    Objective objective(program, config.loss);
    summary.loss = objective.describe();
    if (objective.needs_target()) summary.inputs.push_back({"target", "for the loss"});
    if (config.data.empty()) return summary;
    const std::unique_ptr<Feed> feed = connect(program, objective, config);
    for (size_t index = 0; index < summary.inputs.size(); ++index)
      summary.inputs[index].source = feed->columns()[index].source;
    summary.loss = objective.describe();
    summary.data = feed->describe();
  } catch (const InputError& error) {
    summary.problem = error.what();
  }
  return summary;
}

}  // namespace reprise::models::exported
