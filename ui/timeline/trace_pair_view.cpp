#include "timeline/trace_pair_view.h"

#include <QLabel>
#include <QVBoxLayout>

#include "common/text.h"
#include "timeline/canvas.h"
#include "trace/steps.h"

namespace reprise::ui {

TracePairView::TracePairView() {
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 0, 0, 0);
  column->setSpacing(2);
  for (size_t side = 0; side < 2; ++side) {
    Pane& pane = panes_[side];
    column->addWidget(pane.title = plain_label());
    column->addWidget(pane.canvas = new Canvas(pane.view), 1);
    connect(&pane.view, &TraceView::view_changed, this, [&pane, &other = panes_[1 - side]] {
      const trace::Nanos shift = other.origin - pane.origin;
      other.view.show({pane.view.visible().begin + shift, pane.view.visible().end + shift},
                      /*exactly=*/true);
    });
  }
}

void TracePairView::open(const std::vector<Side>& sides) {
  for (size_t side = 0; side < 2; ++side) {
    panes_[side].view.set_trace(nullptr);
    panes_[side].title->setText(side < sides.size() ? sides[side].title : "");
    panes_[side].canvas->setVisible(side < sides.size());
  }
  loading_.start(
      [sides](const std::stop_token& stop) {
        std::vector<std::shared_ptr<const LoadedTrace>> traces;
        traces.reserve(sides.size());
        for (const Side& side : sides) {
          traces.push_back(
              std::make_shared<LoadedTrace>(trace::read_trace(side.source(stop), {.stop = stop})));
        }
        return traces;
      },
      [this](const auto& traces) { show_traces(traces); },
      [this](const QString& message) { panes_[0].title->setText(message); });
}

void TracePairView::show_traces(const std::vector<std::shared_ptr<const LoadedTrace>>& traces) {
  trace::Nanos longest = 100;
  for (size_t side = 0; side < traces.size(); ++side) {
    const trace::Trace& trace = traces[side]->trace;
    const std::optional<size_t> step = typical_step(trace);
    const trace::TimeRange window = step ? step_window(trace, *step) : trace.range();
    panes_[side].origin = window.begin;
    longest = std::max(longest, window.length());
    panes_[side].view.set_trace(traces[side]);
  }
  const trace::Nanos origin = panes_[0].origin;
  panes_[0].view.show({origin - longest / 100, origin + longest + longest / 100}, /*exactly=*/true);
}

}  // namespace reprise::ui
