#include "run/event.h"

#include <nlohmann/json.hpp>

#include <limits>

namespace reprise::run {

// NOLINTBEGIN: the macros below expand to the JSON library's code.
NLOHMANN_JSON_SERIALIZE_ENUM(Tier,
                             {{Tier::off, "off"}, {Tier::network, "network"}, {Tier::step, "step"}})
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

#define JSON_FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT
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
JSON_FIELDS(EndEvent, step, outcome, reason, bad_input, needs_restart)
// NOLINTEND

namespace {

using nlohmann::json;

constexpr int deepest_event = 16;

template <size_t index = 0>
std::optional<Event> event_of_kind(const std::string& kind, const json& fields) {
  if constexpr (index == std::variant_size_v<Event>) {
    return std::nullopt;
  } else {
    using Kind = std::variant_alternative_t<index, Event>;
    if (kind == Kind::name) return fields.get<Kind>();
    return event_of_kind<index + 1>(kind, fields);
  }
}

/// JSON has no NaN, so it is written as null.
bool restore_nan(int depth, json::parse_event_t event, json& value) {
  if (event == json::parse_event_t::value && value.is_null()) {
    value = std::numeric_limits<double>::quiet_NaN();
  }
  return depth <= deepest_event;
}

}  // namespace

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

std::string to_json(const Event& event) {
  return std::visit(
      [](const auto& kind) {
        const std::string fields = json(kind).dump(-1, ' ', false, json::error_handler_t::replace);
        // The kind goes first, where a person who reads the file looks for it.
        return R"({"event":")" + std::string(kind.name) + "\"," + fields.substr(1);
      },
      event);
}

std::optional<Event> parse_event(std::string_view line) {
  try {
    const json fields = json::parse(line, restore_nan);
    return event_of_kind(fields.at("event"), fields);
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

}  // namespace reprise::run
