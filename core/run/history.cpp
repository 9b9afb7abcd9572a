#include "run/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace reprise::run {
namespace {

constexpr size_t recent_steps = 25;

struct Applier {
  History& history;

  void operator()(const StartEvent& start) const {
    const auto is_void = [&](const auto& event) { return event.step > start.step; };
    std::erase_if(history.steps, is_void);
    std::erase_if(history.graph_changes, is_void);
    std::erase_if(history.evaluations, is_void);
    history.start = start;
    history.shapes = {};
    history.end.reset();
    ++history.starts;
  }
  void operator()(const StepEvent& event) const { history.steps.push_back(event); }
  void operator()(const GraphEvent& event) const { history.graph_changes.push_back(event); }
  void operator()(const ShapesEvent& event) const { history.shapes = event; }
  void operator()(const EvalEvent& event) const { history.evaluations.push_back(event); }
  void operator()(const RecordingEvent& event) const { history.recordings.push_back(event); }
  void operator()(const CheckpointEvent& event) const { history.checkpoints.push_back(event); }
  void operator()(const ControlEvent& event) const { history.control = event; }
  void operator()(const CompareEvent& event) const { history.comparisons.push_back(event); }
  void operator()(const CheckEvent& event) const { history.checks.push_back(event); }
  void operator()(const NoticeEvent& event) const { history.notices.push_back(event); }
  void operator()(const EndEvent& event) const { history.end = event; }
};

}  // namespace

void History::apply(const Event& event) { std::visit(Applier{*this}, event); }

EventPage History::catch_up(RunLink& link) {
  EventPage page = link.read_events(offset);
  for (const Event& event : page.events) apply(event);
  offset = page.next_offset;
  damaged_lines += page.damaged_lines;
  return page;
}

int64_t History::step() const {
  return std::max(steps.empty() ? 0 : steps.back().step, start ? start->step : 0);
}

double History::recent_ms() const {
  std::vector<double> times;
  for (const StepEvent& step : std::span(steps).last(std::min(recent_steps, steps.size()))) {
    if (step.mode == steps.back().mode) times.push_back(step.ms);
  }
  if (times.empty()) return 0;
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

double History::items_per_second() const {
  const double ms = recent_ms();
  return ms > 0 ? static_cast<double>(steps.back().items) * 1000 / ms : 0;
}

double History::seconds_left() const {
  return start ? static_cast<double>(start->steps - step()) * recent_ms() / 1000 : 0;
}

History read_history(const std::filesystem::path& folder) {
  const std::unique_ptr<RunLink> link = open_run(folder);
  History history;
  while (history.catch_up(*link).more) {
  }
  return history;
}

std::string describe_graph_state(const GraphEvent& graph, const ShapesEvent& shapes) {
  switch (graph.state) {
    case GraphState::off:
      return "Eager";
    case GraphState::warming:
      return "Warming up";
    case GraphState::fallback:
      return fmt::format("{}: {}", graph.tier == Tier::off ? "Eager" : "Network only",
                         graph.reason);
    case GraphState::replaying:
      break;
  }
  const bool whole = graph.tier == Tier::step;
  const auto count = std::ranges::count_if(shapes.shapes, [&](const Shape& shape) {
    return shape.state == ShapeState::captured && shape.function == (whole ? "step" : "forward");
  });
  const std::string text = whole ? "Replaying" : "Replaying the network";
  return count == 0 ? text : fmt::format("{}, {} shape{}", text, count, count == 1 ? "" : "s");
}

}  // namespace reprise::run
