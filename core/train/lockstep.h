#pragma once

#include "train/trainer.h"

namespace reprise::train {

/// Gives every rank the same commands, and the same fallback, between the same two steps.
class Lockstep final : public run::Channel {
 public:
  /// `front` is rank 0's way to the user.
  Lockstep(Trainer& trainer, run::Channel& front) : trainer_(trainer), front_(front) {}

  void emit_event(const run::Event& event) override { front_.emit_event(event); }
  std::optional<run::Command> next_command(bool wait) override;

 private:
  std::optional<run::Command> agree();

  Trainer& trainer_;
  run::Channel& front_;
  run::Tier agreed_ceiling_ = run::Tier::step;
};

/// Makes every rank's weights, optimizer state and progress those of rank 0.
void start_together(Trainer& trainer);

}  // namespace reprise::train
