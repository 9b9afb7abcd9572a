#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace reprise::run {

/// How much of a step is captured. `step` is what the switch and `--cuda-graph on` mean.
enum class Tier { off, network, step };

/// From and to the words of the `cuda_graph` option: off, network, on.
Tier parse_tier(const std::string& word);
std::string to_string(Tier tier);

struct Pause {};
struct Resume {};
/// Saves a checkpoint and ends the run.
struct Stop {};
struct Save {};
/// Always answered with a GraphEvent, also where nothing can be captured.
struct SetGraphMode {
  Tier tier = Tier::step;
};
/// Leaves a fallback and tries the wanted tier again.
struct RetryCapture {};
/// Replaces the peak of the schedule.
struct SetLearningRate {
  double lr = 0;
};
/// Replaces the `freeze` option: module paths, separated by commas.
struct SetFrozen {
  std::string modules;
};
/// Records the next steps; answered with a RecordingEvent once they have run.
struct Record {
  int64_t steps = 3;
};
/// Answered with a CompareEvent, or with a NoticeEvent that says why not.
struct Compare {};
/// Answered with a CheckEvent.
struct Check {};

/// Commands apply between steps, in order, also while the run is paused.
using Command = std::variant<Pause, Resume, Stop, Save, SetGraphMode, RetryCapture, SetLearningRate,
                             SetFrozen, Record, Compare, Check>;

}  // namespace reprise::run
