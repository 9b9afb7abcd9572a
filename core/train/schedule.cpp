#include "train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace reprise::train {
namespace {

double decayed(const std::string& shape, double progress) {
  if (shape == "linear") return 1 - progress;
  if (shape == "sqrt") return 1 - std::sqrt(progress);
  return shape == "cosine" ? (1 + std::cos(std::numbers::pi * progress)) / 2 : 1;
}

/// A young average follows closely, so that it forgets the random start.
double average_decay(const run::RunConfig& config, double done) {
  if (config.ema_ramp > 0) return -config.ema * std::expm1(-(done + 1) / config.ema_ramp);
  return std::min(config.ema, (1 + done) / (10 + done));
}

}  // namespace

ops::Hyper scheduled(const run::RunConfig& config, double peak_lr, int64_t step) {
  const auto done = static_cast<double>(step);
  const auto steps = static_cast<double>(config.steps);
  const auto warmup = static_cast<double>(config.warmup_steps);
  const double decay_steps = std::min(std::round(config.decay_share * steps), steps - warmup);
  double share = 1;
  double momentum = config.momentum;
  if (done < warmup) {
    share = (done + 1) / warmup;
    if (config.warmup_momentum > 0) momentum = std::lerp(config.warmup_momentum, momentum, share);
  } else if (decay_steps > 0 && done > steps - decay_steps) {
    const double progress = std::min((done - steps + decay_steps) / decay_steps, 1.0);
    share = std::lerp(config.lr_floor, 1.0, decayed(config.schedule, progress));
  }
  return {.lr = static_cast<float>(peak_lr * share),
          .momentum = static_cast<float>(momentum),
          .beta2 = static_cast<float>(config.beta2),
          .weight_decay = static_cast<float>(config.weight_decay),
          .clip = static_cast<float>(config.clip),
          .ema_decay = static_cast<float>(average_decay(config, done))};
}

}  // namespace reprise::train
