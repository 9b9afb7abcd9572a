#pragma once

#include <algorithm>

#include "run/engine.h"

namespace reprise::train {

/// Where the switch stands, what may run, and why those differ.
class Tiers {
 public:
  /// `obstacle` is why the device can never capture, if it cannot.
  Tiers(run::Tier wanted, const std::optional<run::Finding>& obstacle)
      : wanted_(wanted), can_capture_(!obstacle) {
    if (obstacle) fall_to(run::Tier::off, obstacle->found, obstacle->advice);
  }

  run::Tier running() const { return std::min(wanted_, ceiling_); }

  run::Tier ceiling() const { return ceiling_; }
  run::GraphEvent fallback() const {
    return {.tier = ceiling_, .reason = reason_, .advice = advice_};
  }

  void want(run::Tier tier) {
    has_replayed_ = has_replayed_ && tier == wanted_;
    wanted_ = tier;
  }

  void fall_to(run::Tier tier, std::string reason, std::string advice) {
    ceiling_ = tier;
    reason_ = std::move(reason);
    advice_ = std::move(advice);
    has_replayed_ = false;
  }

  void retry() {
    if (can_capture_ && ceiling_ != run::Tier::step) fall_to(run::Tier::step, {}, {});
  }

  void set_has_replayed(bool has_replayed) { has_replayed_ = has_replayed; }

  run::GraphState state() const {
    if (wanted_ == run::Tier::off) return run::GraphState::off;
    if (running() < wanted_) return run::GraphState::fallback;
    return has_replayed_ ? run::GraphState::replaying : run::GraphState::warming;
  }

  run::GraphEvent event(int64_t step) const {
    if (state() != run::GraphState::fallback) return {step, state(), wanted_, running()};
    return {step, state(), wanted_, running(), reason_, advice_, can_capture_};
  }

 private:
  run::Tier wanted_;
  run::Tier ceiling_ = run::Tier::step;
  bool can_capture_;
  bool has_replayed_ = false;
  std::string reason_;
  std::string advice_;
};

}  // namespace reprise::train
