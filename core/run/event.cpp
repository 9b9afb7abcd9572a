#include "run/event.h"

#include "run/json_forms.h"

namespace reprise::run {

// NOLINTBEGIN: the macros below expand to the JSON library's code.
NLOHMANN_JSON_SERIALIZE_ENUM(StepMode, {{StepMode::eager, "eager"},
                                        {StepMode::capture, "capture"},
                                        {StepMode::replay, "replay"}})
NLOHMANN_JSON_SERIALIZE_ENUM(GraphState, {{GraphState::off, "off"},
                                          {GraphState::warming, "warming"},
                                          {GraphState::replaying, "replaying"},
                                          {GraphState::fallback, "fallback"}})
NLOHMANN_JSON_SERIALIZE_ENUM(ShapeState, {{ShapeState::warming, "warming"},
                                          {ShapeState::captured, "captured"},
                                          {ShapeState::over_cap, "over cap"},
                                          {ShapeState::failed, "failed"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Outcome, {{Outcome::finished, "finished"},
                                       {Outcome::stopped, "stopped"},
                                       {Outcome::failed, "failed"}})

JSON_FIELDS(StartEvent, step, steps, folder, model, parameters, device, precision, data, unit,
            modules, classes)
JSON_FIELDS(StepEvent, step, loss, ms, mode, lr, gradient_norm, items, skipped)
JSON_FIELDS(GraphEvent, step, state, wanted, tier, reason, advice, can_retry)
JSON_FIELDS(Shape, function, inputs, state, nodes, replays, eager_calls, bytes, capture_ms, reason)
JSON_FIELDS(ShapesEvent, step, memory_bytes, shapes)
JSON_FIELDS(Box, label, left, top, right, bottom, score)
JSON_FIELDS(Picture, file, width, height, found)
JSON_FIELDS(EvalEvent, step, metrics, sample, pictures)
JSON_FIELDS(RecordingEvent, first_step, last_step, mode, file, dropped, note)
JSON_FIELDS(CheckpointEvent, step, file)
JSON_FIELDS(ControlEvent, step, paused, lr, freeze)
JSON_FIELDS(CompareLeg, step_ms, gpu_busy, launches, memory_bytes, trace)
JSON_FIELDS(Difference, loss, parameters, buffers)
JSON_FIELDS(CompareEvent, step, steps, eager, tier, reason, replay, capture_ms, repaid_after,
            replay_to_eager, eager_to_eager)
JSON_FIELDS(Blocker, kind, module, phase, operation, count, advice)
JSON_FIELDS(CheckEvent, step, steps, tier, blockers)
JSON_FIELDS(NoticeEvent, step, message)
JSON_FIELDS(EndEvent, step, outcome, reason, bad_input, needs_restart, diverged)
// NOLINTEND

using nlohmann::json;

Tier parse_tier(const std::string& word) {
  return word == "on" ? Tier::step : json(word).get<Tier>();
}

std::string to_string(Tier tier) {
  return tier == Tier::step ? "on" : json(tier).get<std::string>();
}
std::string to_string(StepMode mode) { return json(mode); }
std::string to_string(GraphState state) { return json(state); }
std::string to_string(ShapeState state) { return json(state); }
std::string to_string(Outcome outcome) { return json(outcome); }

std::string to_json(const Event& event) { return tagged_json("event", event); }

std::optional<Event> parse_event(std::string_view line) {
  return parse_tagged<Event>("event", line);
}

}  // namespace reprise::run
