#include "window/run_status.h"

#include <fmt/core.h>

#include "base/text.h"

namespace reprise::ui {
namespace {

using Tone = RunStatus::Tone;
using Remedy = RunStatus::Remedy;

RunStatus status_while_live(const run::History& history) {
  if (history.graph_changes.empty() || history.end) return {"Starting", Tone::waiting};
  const run::GraphEvent& graph = history.graph_changes.back();
  RunStatus status{describe_graph_state(graph, history.shapes), Tone::eager};
  if (graph.state == run::GraphState::warming) status.tone = Tone::waiting;
  if (graph.state == run::GraphState::replaying) status.tone = Tone::good;
  if (graph.state == run::GraphState::fallback) {
    status.explanation = fmt::format(
        "{}: {}. {}",
        graph.tier == run::Tier::off ? "Steps run eagerly" : "Only the network is replayed",
        graph.reason, graph.advice);
    status.remedy = graph.can_retry ? Remedy::retry : Remedy::none;
  }
  if (history.control.paused) status.brief = "Paused";
  return status;
}

}  // namespace

RunStatus status_of(const OpenRun& run) {
  const run::History& history = run.history;
  if (run.live() && !run.preparation.empty())
    return history.start ? RunStatus{"Not connected", Tone::waiting, run.preparation}
                         : RunStatus{run.preparation, Tone::waiting};
  if (run.live()) return status_while_live(history);
  if (!run.has_ended()) return {"Reading", Tone::waiting};
  if (run.is_sample && history.start) {
    return {"Recorded", Tone::quiet,
            fmt::format("This run was recorded on an {}. Timeline shows its kernels, as do the "
                        "marks above the loss.",
                        history.start->device)};
  }
  if (!history.end) {
    return {"Cut off", Tone::quiet, "This run was cut off before its end. It can be resumed."};
  }
  if (run.address && !history.start) return {"Not reached", Tone::bad, history.end->reason + "."};
  if (history.end->outcome == run::Outcome::failed) {
    return {"Failed", Tone::bad, "The run failed: " + history.end->reason + ".",
            history.end->needs_restart ? Remedy::restart : Remedy::none};
  }
  RunStatus status{history.end->outcome == run::Outcome::finished ? "Finished" : "Stopped"};
  if (history.damaged_lines > 0) {
    status.explanation = fmt::format("{} lines of events.jsonl could not be read.",
                                     format_count(history.damaged_lines));
  }
  return status;
}

}  // namespace reprise::ui
