#pragma once

#include <random>

#include "data/safetensors.h"
#include "engine_support/toy_recipe.h"
#include "run/history.h"
#include "support/support.h"
#include "train/trainer.h"

namespace reprise::testing {

/// Commands, by the number of steps done when they arrive.
using Script = std::multimap<int64_t, run::Command>;

struct Trial {
  run::Settings settings;  ///< Without a model, the toy is trained.
  Script script;
  Toy toy;
  run::Task task = run::Task::train;
};

struct Trained {
  run::History history;
  std::map<std::string, at::Tensor> checkpoint;
  std::shared_ptr<TempFolder> folder;

  std::vector<double> losses() const;
  int64_t count(run::StepMode mode) const;
};

/// Same losses, validations, weights, buffers, optimizer state and random state, bit for bit.
::testing::AssertionResult identical(const Trained& a, const Trained& b);
::testing::AssertionResult identical(const std::map<std::string, at::Tensor>& a,
                                     const std::map<std::string, at::Tensor>& b);

/// Runs a test on the "simulated" device, on the "gpu", or on a "small_gpu": the same GPU, said to
/// have one multiprocessor, where small inputs take the tiles and loops of large ones.
class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;
  bool on_gpu() const { return GetParam() != "simulated"; }
  std::unique_ptr<graph::Device> open_device() const;
  /// A size from 1 to `most`. Every test draws the same sequence.
  int64_t up_to(int64_t most) { return 1 + static_cast<int64_t>(random_() % most); }

  /// Into the folder of `earlier`, if given.
  Trained train(const Trial& trial, const Trained* earlier = nullptr) const;
  /// The same trial with graphs off throughout.
  Trained train_eagerly(Trial trial) const;
  /// Trains both ways, expects the same, and returns the run with graphs.
  Trained expect_equals_eager(const Trial& trial) const;

  std::unique_ptr<train::Trainer> make_trainer(
      run::Settings settings, const Toy& toy = {},
      std::shared_ptr<train::Ranks> ranks = train::one_rank()) const;

 private:
  int real_multiprocessors_ = 0;
  std::mt19937 random_{2027};  // NOLINT(bugprone-random-generator-seed)
};

/// A race checker takes too long over large ones.
inline bool wants_small_inputs() { return std::getenv("REPRISE_TEST_SMALL") != nullptr; }

std::vector<double> run_steps(train::Trainer& trainer, int count);

#define RUN_ON(suite, ...)                                            \
  INSTANTIATE_TEST_SUITE_P(On, suite, ::testing::Values(__VA_ARGS__), \
                           [](const auto& device) { return device.param; })
#define RUN_ON_BOTH_DEVICES(suite) RUN_ON(suite, "simulated", "gpu")
#define RUN_ON_A_SMALL_GPU_TOO(suite) RUN_ON(suite, "simulated", "gpu", "small_gpu")

}  // namespace reprise::testing
