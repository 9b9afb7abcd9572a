#pragma once

#include <c10/core/AutogradState.h>

#include "train/pipeline.h"
#include "train/stepper.h"

namespace reprise::train {

/// Where a run stands, beside its tensors.
struct Progress {
  int64_t step = 0;
  int64_t position = 0;  ///< Micro-batches read, by all ranks.
  double lr = 0;
  std::string freeze;
};

/// A model on a device, with all that it takes to step it.
class Trainer {
 public:
  struct Snapshot {
    FlatState state;  ///< On the host.
    at::Tensor random;
    Progress progress;
  };

  /// Throws InputError. `config.precision` is not auto.
  Trainer(const run::RunConfig& config, std::unique_ptr<graph::Device> device,
          std::unique_ptr<models::Recipe> recipe, std::shared_ptr<Ranks> ranks = one_rank());

  /// Starts the next step. Its result comes from `pipeline()`.
  run::StepMode step();
  /// Of the average, where one is kept.
  models::Evaluation evaluate();
  /// Why the last evaluation ran eagerly though graphs are on.
  std::string take_evaluation_failure() { return std::exchange(evaluation_failure_, {}); }

  Snapshot snapshot();
  /// In place, so that graphs stay valid.
  void restore(const Snapshot& snapshot);
  /// Throws InputError and then changes nothing.
  void set_progress(const Progress& progress);

  const run::RunConfig& config() const { return config_; }
  const Progress& progress() const { return progress_; }
  graph::Device& device() { return *device_; }
  models::Recipe& recipe() { return *recipe_; }
  Ranks& ranks() { return *ranks_; }
  Store& store() { return store_; }
  Tiers& tiers() { return tiers_; }
  graph::GraphPool& graphs() { return pool_; }
  Pipeline& pipeline() { return pipeline_; }

 private:
  graph::Tree repeat(const std::string& name, const graph::Function& function,
                     const graph::Tree& inputs);

  run::RunConfig config_;
  Progress progress_;
  std::unique_ptr<graph::Device> device_;
  std::shared_ptr<Ranks> ranks_;
  std::unique_ptr<models::Recipe> recipe_;
  Store store_;
  Tiers tiers_;
  Pipeline pipeline_;
  graph::GraphPool pool_;
  Stepper stepper_;
  std::map<std::string, graph::GraphedFunction> evaluation_functions_;
  std::string evaluation_failure_;
};

}  // namespace reprise::train
