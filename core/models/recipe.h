#pragma once

#include <map>
#include <memory>
#include <string>

#include "graph/device.h"
#include "graph/tree.h"
#include "models/detection/detector.h"
#include "models/parameter.h"
#include "run/options.h"

namespace reprise::models {

using graph::Tree;

/// Gives host memory for one tensor of a batch. It is valid until that batch has been used.
using Staging = std::function<at::Tensor(at::IntArrayRef shape, at::ScalarType type)>;

struct Batch {
  Tree tensors;
  int64_t items = 0;
};

/// Runs `function` on a list of inputs, which may be on the host. A name always goes with the same
/// function. The results are valid until the next call.
using Repeat = std::function<Tree(const std::string& name, const graph::Function& function,
                                  const Tree& inputs)>;

struct Evaluation {
  std::map<std::string, double> metrics;
  std::string sample;
  double score = 0;  ///< The highest makes the best checkpoint.
  std::vector<run::Picture> pictures;
};

/// A model family's network, loss, data and evaluation. Its constructor checks the input and throws
/// InputError. Whatever runs on the device must not read values back.
class Recipe {
 public:
  virtual ~Recipe() = default;

  virtual Parameters& parameters() = 0;
  virtual std::string describe_data() const = 0;
  /// What Batch::items counts.
  virtual std::string unit() const = 0;
  virtual double batches_per_epoch() const = 0;

  /// What the user should know before the first step.
  virtual std::vector<std::string> notes() const { return {}; }
  /// What the weights need beside them to be used. A detector's has "classes".
  virtual std::map<std::string, std::string> metadata() const { return {}; }
  /// Whether a tensor is not taken from the weights that the run starts with.
  virtual bool starts_afresh(const std::string& /*tensor*/) const { return false; }
  /// Weights on the device that never change. Checkpoints hold them, and loading fills them.
  virtual std::map<std::string, at::Tensor> fixed_tensors() const { return {}; }
  /// The type that the run computes in; told before the first batch.
  virtual void set_precision(at::ScalarType /*type*/) {}
  /// How many shapes its batches have by design.
  virtual int64_t planned_shapes() const { return 1; }
  /// The micro-batches of the whole run; told before the first is asked for.
  virtual void set_length(int64_t /*batches*/) {}

  /// Micro-batch `index` of the run: the same whenever it is asked for.
  virtual Batch batch(int64_t index, const Staging& staging) = 0;
  /// Augments a batch on the device.
  virtual Tree prepare(const Tree& batch) { return batch; }
  virtual Tree forward(const Tree& batch) = 0;
  /// The mean over the batch, in fp32.
  virtual at::Tensor loss(const Tree& outputs, const Tree& batch) = 0;

  /// Changes no parameter or buffer, and draws nothing from the default generator.
  virtual Evaluation evaluate(const Repeat& repeat) = 0;
};

struct RecipeSetup {
  run::RunConfig& config;  ///< The recipe settles what is left open in it.
  graph::Device& device;
  /// Those that the run starts with, if any. The recipe may convert them to fit its network.
  data::TensorFile* weights = nullptr;
  run::OnProgress progress;
};

struct Model {
  struct HubFile {
    std::string repository, file;
  };

  std::string name;
  run::Settings defaults;
  std::function<int64_t()> count_parameters;
  std::function<std::unique_ptr<Recipe>(const RecipeSetup&)> make_recipe;
  MakeDetector make_detector;  ///< Set for detectors.
  run::Settings tuning;        ///< Replaces defaults in a run that starts from weights.
  /// By the value of `weights` that fetches them.
  std::map<std::string, HubFile> published;

  /// Throws InputError, which lists what there is.
  const HubFile& find_published(const std::string& weights) const;
};

const std::vector<Model>& all_models();
/// By its name in any letter case, or by the path of a .pt2 file. Throws InputError, which suggests
/// the nearest name.
Model find_model(const std::string& name);

}  // namespace reprise::models
