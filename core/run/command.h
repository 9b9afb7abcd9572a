#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

namespace reprise::run {

/// How much of a step is captured. `step` is what the switch and `--cuda-graph on` mean.
enum class Tier { off, network, step };

/// From and to the words of the `cuda_graph` option: off, network, on.
Tier parse_tier(const std::string& word);
std::string to_string(Tier tier);

struct Pause {
  static constexpr std::string_view name = "pause";
};
struct Resume {
  static constexpr std::string_view name = "resume";
};
/// Saves a checkpoint and ends the run.
struct Stop {
  static constexpr std::string_view name = "stop";
};
struct Save {
  static constexpr std::string_view name = "save";
};
/// Always answered with a GraphEvent, also where nothing can be captured.
struct SetGraphMode {
  static constexpr std::string_view name = "graph";
  Tier tier = Tier::step;
};
/// Leaves a fallback and tries the wanted tier again.
struct RetryCapture {
  static constexpr std::string_view name = "retry";
};
/// Replaces the peak of the schedule.
struct SetLearningRate {
  static constexpr std::string_view name = "lr";
  double lr = 0;
};
/// Replaces the `freeze` option: module paths, separated by commas.
struct SetFrozen {
  static constexpr std::string_view name = "freeze";
  std::string modules;
};
/// Records the next steps; answered with a RecordingEvent once they have run.
struct Record {
  static constexpr std::string_view name = "record";
  int64_t steps = 3;
};
/// Answered with a CompareEvent, or with a NoticeEvent that says why not.
struct Compare {
  static constexpr std::string_view name = "compare";
};
/// Answered with a CheckEvent.
struct Check {
  static constexpr std::string_view name = "check";
};

/// Commands apply between steps, in order, also while the run is paused.
using Command = std::variant<Pause, Resume, Stop, Save, SetGraphMode, RetryCapture, SetLearningRate,
                             SetFrozen, Record, Compare, Check>;

/// One line, without its line end.
std::string to_json(const Command& command);
/// Nothing for a line that is damaged or of an unknown kind.
std::optional<Command> parse_command(std::string_view line);

}  // namespace reprise::run
