#include <fmt/format.h>

#include "run/event.h"

namespace reprise::run {
namespace {

/// Two eager runs are one draw of the noise, so a difference of the same order counts as noise.
constexpr double noise_margin = 10;

bool within(const Difference& difference, const Difference& noise, double margin) {
  return difference.loss <= margin * noise.loss &&
         difference.parameters <= margin * noise.parameters &&
         difference.buffers <= margin * noise.buffers;
}

}  // namespace

std::string verdict(const CompareEvent& comparison) {
  if (comparison.tier == Tier::off) {
    const bool repeats = within(comparison.eager_to_eager, {}, 0);
    return fmt::format("Nothing was replayed: {}. Two eager runs {}.", comparison.reason,
                       repeats ? "give identical results" : "differ by the noise shown");
  }
  const double gain = comparison.eager.step_ms / comparison.replay.step_ms;
  const Difference& difference = comparison.replay_to_eager;
  const char* results = "its results DIFFER from eager by far more than two eager runs do";
  if (within(difference, comparison.eager_to_eager, noise_margin)) {
    results = "differs from eager about as much as two eager runs do";
  }
  if (within(difference, {}, 0)) results = "gives identical results";
  if (gain < 1.05) return fmt::format("Replay is no faster here ({:.2f}×) and {}.", gain, results);
  return fmt::format("Replay is {:.1f}× faster and {}.", gain, results);
}

std::string verdict(const CheckEvent& check) {
  if (check.blockers.empty()) {
    return fmt::format("Nothing in {} steps would block capture of the whole step.", check.steps);
  }
  switch (check.tier) {
    case Tier::step:
      return "The whole step can be captured, with one graph for each shape.";
    case Tier::network:
      return "Only forward and backward can be captured; the rest would run eagerly.";
    case Tier::off:
      break;
  }
  return "Nothing can be captured; every step would run eagerly.";
}

}  // namespace reprise::run
