#pragma once

#include <chrono>

#include "train/checkpoints.h"
#include "train/recordings.h"

namespace reprise::train {

/// Steps a trainer to the end, applying commands between steps and telling what happens.
class Loop {
 public:
  Loop(Trainer& trainer, run::Channel& channel, const std::filesystem::path& folder,
       double best_score);

  /// Throws if the run fails.
  run::Outcome run();
  /// After a failure: keeps the checkpoints that are known to be good.
  void salvage() { checkpoints_.finish_safe_writes(reported_step_); }
  int64_t reported_step() const { return reported_step_; }

 private:
  using Clock = std::chrono::steady_clock;

  void apply_commands();
  void apply(const run::Pause&);
  void apply(const run::Resume&);
  void apply(const run::Stop&);
  void apply(const run::Save&);
  void apply(const run::SetGraphMode& command);
  void apply(const run::RetryCapture&);
  void apply(const run::SetLearningRate& command);
  void apply(const run::SetFrozen& command);
  void apply(const run::Record& command);
  void apply(const run::Compare&);
  void apply(const run::Check&);

  void step();
  void validate();
  void save_if_due(bool validated);
  void report(const std::vector<StepResult>& results);
  void drain() { report(trainer_.pipeline().drain()); }
  void end_recording();
  void tell_graph_state();
  void tell_shapes();
  void tell_controls();
  void notice(const std::string& message);
  int64_t steps_done() const { return trainer_.progress().step; }

  Trainer& trainer_;
  run::Channel& channel_;
  std::filesystem::path folder_;
  Checkpoints checkpoints_;
  Recordings recordings_;
  int64_t reported_step_;
  bool paused_ = false;
  bool stopped_ = false;
  std::pair<run::GraphState, run::Tier> told_state_;
  Clock::time_point told_shapes_at_, saved_at_ = Clock::now();
};

}  // namespace reprise::train
