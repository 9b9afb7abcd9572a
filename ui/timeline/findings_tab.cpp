#include "timeline/findings_tab.h"

#include <QBoxLayout>
#include <QLabel>

#include "base/text.h"
#include "common/table.h"
#include "common/text.h"

namespace reprise::ui {

FindingsTab::FindingsTab(TraceView& view)
    : view_(view),
      table_(make_table("findings", {"Lost per step", "Cases", "Finding"}, 2)),
      fix_(plain_label()) {
  fix_->setObjectName("fix");
  fix_->setWordWrap(true);
  fix_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 2, 0, 0);
  column->addWidget(table_, 1);
  column->addWidget(fix_);
  on_row_chosen(*table_, [this](uint32_t index) {
    const trace::Finding& finding = view_.answers().diagnosis.findings[index];
    const QString place = finding.source.empty() ? "" : "In " + to_qt(finding.source) + "\n";
    fix_->setText(place + to_qt(usual_fix(finding.cause)));
    view_.go_to(finding.example);
  });
  connect(&view, &TraceView::answers_changed, this, &FindingsTab::fill);
}

void FindingsTab::fill() {
  const QSignalBlocker quiet(table_);
  table_->clear();
  const std::vector<trace::Finding>& findings = view_.answers().diagnosis.findings;
  for (const trace::Finding& finding : findings) {
    auto* row = new NumberRow(table_->topLevelItemCount());
    row->set_time(0, finding.lost);
    row->set_number(1, static_cast<double>(finding.count), format_count(finding.count));
    row->set_text(2, headline(finding), headline(finding));
    table_->addTopLevelItem(row);
  }
  fix_->setText(findings.empty() ? "Nothing but the work itself takes a thousandth of a step."
                                 : "Choose a row to see its worst case and the usual fix.");
}

}  // namespace reprise::ui
