#include "train/lockstep.h"

#include <ATen/ops/tensor.h>

#include <thread>

namespace reprise::train {

std::optional<run::Command> Lockstep::next_command(bool wait) {
  if (trainer_.ranks().size() == 1) return front_.next_command(wait);
  std::optional<run::Command> command = agree();
  // A paused run still notices a rank that dies.
  for (; wait && !command; command = agree()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return command;
}

/// Each rank tells of a new fallback of its own, as an event; or rank 0 tells of a command.
std::optional<run::Command> Lockstep::agree() {
  Tiers& tiers = trainer_.tiers();
  std::string news;
  if (tiers.ceiling() < agreed_ceiling_) {
    news = to_json(tiers.fallback());
  } else if (const std::optional<run::Command> command = front_.next_command(/*wait=*/false)) {
    news = to_json(*command);
  }
  const std::vector<std::string> all = trainer_.ranks().exchange(news);
  for (size_t rank = 0; rank < all.size(); ++rank) {
    const auto event = all[rank].empty() ? std::nullopt : run::parse_event(all[rank]);
    if (!event) continue;
    const auto& fallback = std::get<run::GraphEvent>(*event);
    if (fallback.tier >= tiers.ceiling()) continue;
    tiers.fall_to(fallback.tier, fmt::format("on rank {}, {}", rank, fallback.reason),
                  fallback.advice);
  }
  std::optional<run::Command> command = all[0].empty() ? std::nullopt : run::parse_command(all[0]);
  const bool retries = command && std::holds_alternative<run::RetryCapture>(*command);
  agreed_ceiling_ = retries ? run::Tier::step : tiers.ceiling();
  return command;
}

void start_together(Trainer& trainer) {
  Ranks& ranks = trainer.ranks();
  if (ranks.size() == 1) return;
  const run::RunConfig& config = trainer.config();
  const std::vector<std::string> setups = ranks.exchange(fmt::format(
      "{}, {} batches of {} a step, {} values, {} on {}", trainer.recipe().describe_data(),
      config.accumulate, config.batch, trainer.store().state().at("values").numel(),
      config.precision, c10::DeviceTypeName(trainer.device().where().type())));
  for (size_t rank = 1; rank < setups.size(); ++rank) {
    if (setups[rank] == setups[0]) continue;
    throw InputError("rank {} has {}, and rank 0 has {}", rank, setups[rank], setups[0]);
  }
  for (const auto& [kind, buffer] : trainer.store().state()) ranks.take_from_first(buffer);
  for (const auto& [name, tensor] : trainer.recipe().fixed_tensors())
    ranks.take_from_first(tensor.view(-1).view(at::kByte));
  const Progress& own = trainer.progress();
  const at::Tensor numbers = at::tensor(
      {static_cast<double>(own.step), static_cast<double>(own.position), own.lr}, at::kDouble);
  ranks.take_from_first(numbers);
  const Progress first{numbers[0].item<int64_t>(), numbers[1].item<int64_t>(),
                       numbers[2].item<double>(), ranks.exchange(own.freeze)[0]};
  trainer.set_progress(first);
  if (ranks.rank() == 0) return;
  // Ranks must not share their dropout masks, nor repeat them after a resume.
  trainer.device().generator().set_current_seed(config.seed + first.position + ranks.rank());
}

}  // namespace reprise::train
