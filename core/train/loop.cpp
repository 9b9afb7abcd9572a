#include "train/loop.h"

#include "train/compare.h"

namespace reprise::train {

using namespace std::chrono_literals;

Loop::Loop(Trainer& trainer, run::Channel& channel, const std::filesystem::path& folder,
           double best_score)
    : trainer_(trainer),
      channel_(channel),
      folder_(folder),
      checkpoints_(trainer, channel, folder, best_score),
      recordings_(trainer, channel, folder),
      reported_step_(steps_done()) {}

run::Outcome Loop::run() {
  const int64_t first_step = steps_done();
  const int64_t steps = trainer_.config().steps;
  tell_controls();
  tell_graph_state();
  try {
    for (apply_commands(); !stopped_ && steps_done() < steps; apply_commands()) step();
  } catch (const InputError&) {
    // The data is at fault, and the weights are worth keeping.
    drain();
    checkpoints_.request();
    checkpoints_.flush();
    throw;
  }
  drain();
  end_recording();
  tell_shapes();
  if (steps_done() > first_step) checkpoints_.request();
  checkpoints_.flush();
  if (!checkpoints_.error().empty()) throw Error("{}", checkpoints_.error());
  return steps_done() < steps ? run::Outcome::stopped : run::Outcome::finished;
}

void Loop::step() {
  const run::RunConfig& config = trainer_.config();
  if (recordings_.is_due_to_start()) {
    drain();
    recordings_.start();
  }
  recordings_.step();
  report(trainer_.pipeline().collect());
  if (recordings_.is_due_to_end()) end_recording();
  if (told_state_ != std::pair(trainer_.tiers().state(), trainer_.tiers().running()))
    tell_graph_state();

  const int64_t every =
      config.eval_every > 0 ? config.eval_every : std::max<int64_t>(config.steps / 10, 100);
  const bool validates = steps_done() % every == 0 || steps_done() == config.steps;
  if (validates && trainer_.ranks().rank() == 0) validate();
  save_if_due(validates);
  if (Clock::now() - told_shapes_at_ > 500ms) tell_shapes();
}

void Loop::validate() {
  drain();
  const models::Evaluation evaluation = trainer_.evaluate();
  channel_.emit_event(
      run::EvalEvent{steps_done(), evaluation.metrics, evaluation.sample, evaluation.pictures});
  if (const std::string failure = trainer_.take_evaluation_failure(); !failure.empty())
    notice(failure);
  if (!std::isfinite(evaluation.score)) {
    throw Diverged("validation is not finite after step {}; lower the learning rate", steps_done());
  }
  checkpoints_.offer_best(evaluation.score);
}

void Loop::save_if_due(bool validated) {
  const int64_t every = trainer_.config().save_every;
  if (every > 0 ? steps_done() % every == 0 : validated || Clock::now() - saved_at_ > 10min) {
    checkpoints_.request();
    saved_at_ = Clock::now();
  }
  checkpoints_.advance(reported_step_);
}

void Loop::report(const std::vector<StepResult>& results) {
  for (const StepResult& result : results) {
    channel_.emit_event(result.event);
    require_finite(result);
    reported_step_ = result.event.step;
  }
}

void Loop::end_recording() {
  if (!recordings_.is_recording()) return;
  drain();
  recordings_.end();
}

void Loop::tell_graph_state() {
  drain();
  const run::GraphEvent event = trainer_.tiers().event(steps_done());
  told_state_ = {event.state, event.tier};
  tell_shapes();
  channel_.emit_event(event);
}

void Loop::tell_shapes() {
  told_shapes_at_ = Clock::now();
  channel_.emit_event(run::ShapesEvent{steps_done(), trainer_.device().reserved_bytes(),
                                       trainer_.graphs().shapes()});
}

void Loop::tell_controls() {
  const Progress& progress = trainer_.progress();
  channel_.emit_event(run::ControlEvent{progress.step, paused_, progress.lr, progress.freeze});
}

void Loop::notice(const std::string& message) {
  channel_.emit_event(run::NoticeEvent{steps_done(), message});
}

void Loop::apply_commands() {
  while (!stopped_) {
    const std::optional<run::Command> command = channel_.next_command(/*wait=*/paused_);
    if (told_state_ != std::pair(trainer_.tiers().state(), trainer_.tiers().running()))
      tell_graph_state();
    if (!command) return;
    drain();
    try {
      std::visit([this](const auto& kind) { apply(kind); }, *command);
    } catch (const std::exception& error) {
      // A command that fails has changed nothing.
      const bool is_refusal = dynamic_cast<const InputError*>(&error) != nullptr;
      // Any other failure may be this rank's alone, and leave it out of step.
      if (trainer_.device().is_lost() || (trainer_.ranks().size() > 1 && !is_refusal)) throw;
      notice(graph::brief_message(error));
      tell_controls();
    }
  }
}

void Loop::apply(const run::Pause&) {
  paused_ = true;
  end_recording();
  checkpoints_.flush();
  tell_controls();
}

void Loop::apply(const run::Resume&) {
  paused_ = false;
  tell_controls();
}

void Loop::apply(const run::Stop&) { stopped_ = true; }

void Loop::apply(const run::Save&) {
  checkpoints_.request();
  if (paused_) checkpoints_.flush();
}

void Loop::apply(const run::SetGraphMode& command) {
  trainer_.tiers().want(command.tier);
  tell_graph_state();
}

void Loop::apply(const run::RetryCapture&) {
  trainer_.tiers().retry();
  trainer_.graphs().forget_failures();
  tell_graph_state();
}

void Loop::apply(const run::SetLearningRate& command) {
  if (!std::isfinite(command.lr) || command.lr < 0) {
    throw InputError("lr: {} is not a learning rate", command.lr);
  }
  Progress progress = trainer_.progress();
  progress.lr = command.lr;
  trainer_.set_progress(progress);
  tell_controls();
}

void Loop::apply(const run::SetFrozen& command) {
  Progress progress = trainer_.progress();
  progress.freeze = command.modules;
  trainer_.set_progress(progress);
  tell_controls();
}

void Loop::apply(const run::Record& command) { recordings_.request(command.steps); }

void Loop::apply(const run::Compare&) {
  end_recording();
  channel_.emit_event(compare(trainer_, folder_));
}

void Loop::apply(const run::Check&) {
  end_recording();
  channel_.emit_event(check(trainer_));
}

}  // namespace reprise::train
