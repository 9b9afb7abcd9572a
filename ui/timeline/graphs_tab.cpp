#include "timeline/graphs_tab.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QHeaderView>

#include "base/text.h"
#include "common/table.h"
#include "common/text.h"

namespace reprise::ui {

GraphsTab::GraphsTab(TraceView& view)
    : view_(view),
      graphs_(new QComboBox),
      chain_only_(new QCheckBox("Only the chain")),
      table_(make_table("nodes", {"Order", "Node", "Module", "Mean", "Spread", "Chain"}, 1)) {
  graphs_->setObjectName("graphs");
  graphs_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  chain_only_->setObjectName("chainOnly");
  chain_only_->setToolTip("The nodes that follow one another from a replay's start to its end");
  table_->header()->setSectionResizeMode(2, QHeaderView::Stretch);
  sort_largest_first(*table_, 3);
  auto* choices = new QHBoxLayout;
  choices->addWidget(graphs_, 1);
  choices->addWidget(chain_only_);
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 2, 0, 0);
  column->setSpacing(2);
  column->addLayout(choices);
  column->addWidget(table_, 1);

  on_row_chosen(*table_, [this](uint32_t slice) { view_.go_to(slice); });
  connect(graphs_, &QComboBox::currentIndexChanged, this, &GraphsTab::fill);
  connect(chain_only_, &QCheckBox::toggled, this, &GraphsTab::fill);
  connect(&view, &TraceView::selection_changed, this, &GraphsTab::follow_selection);
  connect(&view, &TraceView::answers_changed, this, [this] {
    graphs_->clear();
    for (const auto& graph : view_.answers().graphs | std::views::take(most_table_rows)) {
      graphs_->addItem(to_qt(describe(graph)));
    }
  });
}

void GraphsTab::fill() {
  const QSignalBlocker quiet(table_);
  table_->clear();
  if (graphs_->currentIndex() < 0) return;
  const trace::Trace& trace = view_.trace();
  QList<QTreeWidgetItem*> rows;
  int64_t order = 0;
  for (const trace::GraphNode& node : view_.answers().graphs[graphs_->currentIndex()].nodes) {
    ++order;
    if (chain_only_->isChecked() && !node.on_chain) continue;
    auto* row = new NumberRow(node.example);
    row->set_number(0, static_cast<double>(order), format_count(order));
    row->set_text(1, trace::short_name(trace.name(node.example)), trace.name(node.example));
    row->set_text(2, trace.module_path(node.example), trace.module_path(node.example));
    row->set_time(3, node.duration.mean());
    row->set_number(4, static_cast<double>(node.duration.deviation()),
                    "± " + format_nanoseconds(node.duration.deviation()));
    row->set_number(5, node.on_chain ? 1 : 0, node.on_chain ? "yes" : "");
    rows << row;
  }
  table_->addTopLevelItems(rows);
}

void GraphsTab::follow_selection() {
  if (view_.slice() == trace::no_slice || graphs_->currentIndex() < 0) return;
  show_row(*table_, same_node_in(view_.trace(), view_.answers().graphs[graphs_->currentIndex()],
                                 view_.slice()));
}

}  // namespace reprise::ui
