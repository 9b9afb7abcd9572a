#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "run/command.h"
#include "run/detection.h"

namespace reprise::run {

enum class StepMode { eager, capture, replay };
enum class GraphState { off, warming, replaying, fallback };
enum class ShapeState { warming, captured, over_cap, failed };
enum class Outcome { finished, stopped, failed };

std::string to_string(StepMode mode);
std::string to_string(GraphState state);
std::string to_string(ShapeState state);
std::string to_string(Outcome outcome);

/// Opens a run, and each continuation of it. Whatever came before about later steps is void.
struct StartEvent {
  static constexpr std::string_view name = "start";
  int64_t step = 0;  ///< Steps already done.
  int64_t steps = 0;
  std::string folder;
  std::string model;
  int64_t parameters = 0;
  std::string device;  ///< "NVIDIA H100 80GB HBM3", "CPU"
  std::string precision;
  std::string data;                  ///< How the data was read, in words.
  std::string unit;                  ///< What StepEvent::items counts: "tokens"
  std::vector<std::string> modules;  ///< Paths that SetFrozen accepts.
  std::vector<std::string> classes;  ///< Of a detector.
};

struct StepEvent {
  static constexpr std::string_view name = "step";
  int64_t step = 0;  ///< From 1.
  double loss = 0;
  double ms = 0;
  StepMode mode = StepMode::eager;
  double lr = 0;
  double gradient_norm = 0;
  int64_t items = 0;
  bool skipped = false;  ///< An fp16 overflow left the weights as they were.
};

/// Sent when the state changes, and in answer to SetGraphMode and RetryCapture.
struct GraphEvent {
  static constexpr std::string_view name = "graph";
  int64_t step = 0;  ///< Steps done by then.
  GraphState state = GraphState::off;
  Tier wanted = Tier::off;  ///< Where the switch stands.
  Tier tier = Tier::off;    ///< What runs; below `wanted` in a fallback.
  std::string reason;       ///< In a fallback: the operation, the module and the cause.
  std::string advice;       ///< In a fallback: what to do.
  bool can_retry = false;
};

/// One input signature of one graphed function.
struct Shape {
  std::string function;  ///< "step", "forward", "backward", "update", "validation", ...
  std::string inputs;    ///< "int32[8, 257]"
  ShapeState state = ShapeState::warming;
  int64_t nodes = 0;
  int64_t replays = 0;
  int64_t eager_calls = 0;  ///< While graphs were wanted: warm-up and misses.
  int64_t bytes = 0;        ///< What its capture added to the shared pool.
  double capture_ms = 0;
  std::string reason;
};

/// The table of shapes and the memory in use; sent about twice a second and after each change.
struct ShapesEvent {
  static constexpr std::string_view name = "shapes";
  int64_t step = 0;
  int64_t memory_bytes = 0;  ///< Reserved on the GPU; resident on a CPU.
  std::vector<Shape> shapes;
};

struct EvalEvent {
  static constexpr std::string_view name = "eval";
  int64_t step = 0;
  std::map<std::string, double> metrics;  ///< "loss" is on the scale of the training loss.
  std::string sample;                     ///< Generated text, where the model makes any.
  std::vector<Picture> pictures;          ///< Some validation images with the boxes found.
};

struct RecordingEvent {
  static constexpr std::string_view name = "recording";
  int64_t first_step = 0;
  int64_t last_step = 0;
  StepMode mode = StepMode::eager;  ///< Of the last step.
  std::string file;                 ///< Relative to the run folder.
  int64_t dropped = 0;              ///< Records lost to the memory budget.
  std::string note;                 ///< Why it has no GPU events, where it has none.
};

struct CheckpointEvent {
  static constexpr std::string_view name = "checkpoint";
  int64_t step = 0;
  std::string file;  ///< Relative to the run folder.
};

/// What the user can change mid-run, as it stands now; sent at the start and after each change.
struct ControlEvent {
  static constexpr std::string_view name = "control";
  int64_t step = 0;
  bool paused = false;
  double lr = 0;
  std::string freeze;
};

/// One way of running the steps of a comparison.
struct CompareLeg {
  double step_ms = 0;
  double gpu_busy = 0;  ///< Share of the step, 0 to 1.
  double launches = 0;  ///< Calls by the host that start GPU work, per step.
  int64_t memory_bytes = 0;
  std::string trace;  ///< Relative to the run folder.
};

/// The largest absolute differences between two legs.
struct Difference {
  double loss = 0;
  double parameters = 0;
  double buffers = 0;
};

struct CompareEvent {
  static constexpr std::string_view name = "compare";
  int64_t step = 0;
  int64_t steps = 0;  ///< In each leg.
  CompareLeg eager;
  /// The rest of the legs and figures are set only if `tier` is not off.
  Tier tier = Tier::off;
  std::string reason;  ///< Why `tier` is below step.
  CompareLeg replay;
  double capture_ms = 0;
  int64_t repaid_after = 0;  ///< Replayed steps that win the capture back; 0 if none do.
  Difference replay_to_eager;
  Difference eager_to_eager;  ///< Always set.
};

struct Blocker {
  std::string kind;  ///< "host read", "data-dependent shape", "changing shape", "host work"
  std::string module;
  std::string phase;
  std::string operation;
  int64_t count = 0;
  std::string advice;
};

struct CheckEvent {
  static constexpr std::string_view name = "check";
  int64_t step = 0;
  int64_t steps = 0;
  Tier tier = Tier::step;  ///< The highest that the blockers allow.
  std::vector<Blocker> blockers;
};

/// Something that the user should know and that does not end the run.
struct NoticeEvent {
  static constexpr std::string_view name = "notice";
  int64_t step = 0;
  std::string message;
};

struct EndEvent {
  static constexpr std::string_view name = "end";
  int64_t step = 0;
  Outcome outcome = Outcome::finished;
  std::string reason;
  bool bad_input = false;
  bool needs_restart = false;  ///< The CUDA context is lost; only a new process can train again.
  bool diverged = false;       ///< A loss, a gradient or a score was not finite.
};

using Event =
    std::variant<StartEvent, StepEvent, GraphEvent, ShapesEvent, EvalEvent, RecordingEvent,
                 CheckpointEvent, ControlEvent, CompareEvent, CheckEvent, NoticeEvent, EndEvent>;

/// One line of events.jsonl, without its line end. Bytes that are not UTF-8 become U+FFFD.
std::string to_json(const Event& event);

/// Nothing for a line that is damaged or of an unknown kind.
std::optional<Event> parse_event(std::string_view line);

}  // namespace reprise::run
