#include "window/compare_page.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLabel>

#include "common/empty_state.h"
#include "common/table.h"
#include "common/text.h"
#include "run/report.h"
#include "timeline/trace_pair_view.h"

namespace reprise::ui {
namespace {

QLabel* verdict_label(const QString& name) {
  QLabel* label = plain_label();
  label->setObjectName(name);
  label->setWordWrap(true);
  QFont large = label->font();
  large.setPointSizeF(large.pointSizeF() * 1.4);
  label->setFont(large);
  return label;
}

}  // namespace

ComparePage::ComparePage()
    : empty_(new EmptyState("No comparison yet")),
      verdict_(verdict_label("compareVerdict")),
      costs_(make_table("costs", {""}, 0)),
      differences_(make_table("differences", {""}, 0)),
      timelines_(new TracePairView) {
  auto* result = new QWidget;
  auto* column = new QVBoxLayout(result);
  auto* tables = new QHBoxLayout;
  tables->addWidget(costs_);
  tables->addWidget(differences_);
  column->addWidget(verdict_);
  column->addLayout(tables);
  column->addWidget(timelines_, 1);
  addWidget(empty_);
  addWidget(result);
}

void ComparePage::refresh(const std::shared_ptr<OpenRun>& run) {
  const std::vector<run::CompareEvent>& all = run->history.comparisons;
  if (run_ == run && shown_count_ == all.size()) return;
  run_ = run;
  shown_count_ = all.size();
  empty_->set_hint(
      "During a run, Compare takes the same steps eagerly and replayed, shows what each "
      "costs and whether the results differ, and then lets the run go on unchanged.");
  setCurrentIndex(all.empty() ? 0 : 1);
  if (all.empty()) return;
  const run::CompareEvent& comparison = all.back();
  verdict_->setText(to_qt(verdict(comparison)));
  fill_table(*costs_, cost_table(comparison), "<>>");
  fill_table(*differences_, difference_table(comparison), "<>>");
  const int height = costs_->header()->sizeHint().height() +
                     costs_->topLevelItemCount() * costs_->sizeHintForRow(0) + 6;
  for (QTreeWidget* table : {costs_, differences_}) table->setFixedHeight(height);
  std::vector<TracePairView::Side> sides = {
      {"Eager, slowed by the recording", run->source_of(comparison.eager.trace)}};
  if (comparison.tier != run::Tier::off) {
    sides.push_back({"Replayed, on the same scale", run->source_of(comparison.replay.trace)});
  }
  timelines_->open(sides);
}

CheckPage::CheckPage()
    : empty_(new EmptyState),
      verdict_(verdict_label("checkVerdict")),
      blockers_(make_table("blockers", {"", "", "", "", "", ""}, 5)) {
  auto* result = new QWidget;
  auto* column = new QVBoxLayout(result);
  column->addWidget(verdict_);
  column->addWidget(blockers_, 1);
  addWidget(empty_);
  addWidget(result);
}

void CheckPage::refresh(const OpenRun& run) {
  const std::vector<run::CheckEvent>& all = run.history.checks;
  const bool has_blockers = !all.empty() && !all.back().blockers.empty();
  setCurrentIndex(has_blockers ? 1 : 0);
  empty_->set_title(all.empty() ? "No check yet" : "Nothing blocks capture");
  empty_->set_hint(
      all.empty() ? "During a run, Check lists by module what would block capture. It needs no GPU."
                  : to_qt(verdict(all.back())));
  if (!has_blockers) return;
  verdict_->setText(to_qt(verdict(all.back())));
  fill_table(*blockers_, blocker_table(all.back()), "<<<<><");
}

}  // namespace reprise::ui
