#include "timeline/steps_tab.h"

#include <fmt/core.h>

#include <QBoxLayout>

#include "base/text.h"
#include "common/table.h"
#include "common/text.h"
#include "trace/steps.h"

namespace reprise::ui {

StepsTab::StepsTab(TraceView& view) : view_(view) {
  QStringList headings = {"Step", "Time"};
  for (const trace::BreakdownPart& part : trace::breakdown_parts)
    headings << capitalized(part.name);
  table_ = make_table("steps", headings << "Launches", 0);
  table_->setSortingEnabled(true);
  table_->sortByColumn(0, Qt::AscendingOrder);
  (new QVBoxLayout(this))->addWidget(table_);
  layout()->setContentsMargins(0, 2, 0, 0);
  on_row_chosen(*table_, [this](uint32_t step) {
    const trace::TimeRange window = step_window(view_.trace(), step);
    if (view_.marked() == window) return;
    view_.select(trace::no_slice);
    view_.mark(window);
    view_.jump_to(window);
  });
  connect(&view, &TraceView::answers_changed, this, &StepsTab::fill);
  connect(&view, &TraceView::selection_changed, this, [this] {
    if (view_.slice() != trace::no_slice) show_row(*table_, view_.trace().step_of(view_.slice()));
  });
}

void StepsTab::fill() {
  const QSignalBlocker quiet(table_);
  table_->clear();
  std::vector<trace::StepFigures> steps = view_.answers().summary.steps;
  std::ranges::sort(steps, std::greater(), [](const auto& step) { return step.window.length(); });
  QList<QTreeWidgetItem*> rows;
  for (const trace::StepFigures& step : steps | std::views::take(most_table_rows)) {
    auto* row = new NumberRow(step.step);
    const bool has_ranks = view_.trace().ranks().size() > 1;
    row->set_number(0, static_cast<double>(step.number) + step.rank * 1e-6,
                    has_ranks ? fmt::format("{}, rank {}", step.number, step.rank)
                              : std::to_string(step.number));
    row->setTextAlignment(0, Qt::AlignLeft | Qt::AlignVCenter);
    int column = 1;
    row->set_time(column++, step.window.length());
    for (const trace::BreakdownPart& part : trace::breakdown_parts) {
      table_->setColumnHidden(column, view_.answers().summary.host_only);
      row->set_time(column++, step.breakdown.*part.time);
    }
    row->set_number(column, static_cast<double>(step.launch_calls),
                    format_count(step.launch_calls));
    rows << row;
  }
  table_->addTopLevelItems(rows);
}

}  // namespace reprise::ui
