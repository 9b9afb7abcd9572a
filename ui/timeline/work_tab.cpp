#include "timeline/work_tab.h"

#include <QBoxLayout>
#include <QLineEdit>
#include <QSplitter>

#include "base/text.h"
#include "common/kept_sizes.h"
#include "common/table.h"

namespace reprise::ui {
namespace {

void set_total(NumberRow& row, trace::Nanos total, double share) {
  row.set_number(3, share, format_nanoseconds(total) + ", " + format_share(share));
}

}  // namespace

WorkTab::WorkTab(TraceView& view)
    : view_(view),
      filter_(new QLineEdit),
      modules_(make_table("modules", {"Module", "Forward", "Backward", "Total"}, 0)),
      kernels_(make_table("kernels", {"Kernel", "Count", "Mean", "Total"}, 0)) {
  filter_->setObjectName("filter");
  filter_->setPlaceholderText("Filter both tables");
  filter_->setClearButtonEnabled(true);
  modules_->setRootIsDecorated(true);
  modules_->setIndentation(12);
  auto* tables = new QSplitter;
  for (QTreeWidget* table : {modules_, kernels_}) {
    sort_largest_first(*table, 3);
    tables->addWidget(table);
  }
  tables->setSizes({1080, 1000});
  keep_sizes(*tables, "work");
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 2, 0, 0);
  column->setSpacing(2);
  column->addWidget(tables, 1);
  column->addWidget(filter_);

  on_row_chosen(*modules_, [this](uint32_t id) { view_.select(trace::no_slice, {.module = id}); });
  on_row_chosen(*kernels_, [this](uint32_t id) { view_.select(trace::no_slice, {.name = id}); });
  connect(kernels_, &QTreeWidget::itemActivated, this, [this] {
    const std::vector<trace::KernelRow>& rows = view_.summary().work_rows();
    const auto row = std::ranges::find(rows, view_.highlight().name, &trace::KernelRow::name_id);
    if (row != rows.end()) view_.go_to(row->example);
  });
  connect(filter_, &QLineEdit::textChanged, this, &WorkTab::apply_filter);
  connect(&view, &TraceView::selection_changed, this, &WorkTab::follow_selection);
  connect(&view, &TraceView::summary_changed, this, [this] {
    fill_modules();
    fill_kernels();
    if (!filter_->text().isEmpty()) apply_filter();
    follow_selection();
  });
}

void WorkTab::fill_modules() {
  const QSignalBlocker quiet(modules_);
  modules_->clear();
  std::unordered_map<trace::ModuleId, QTreeWidgetItem*> items;
  QList<QTreeWidgetItem*> roots;
  for (const trace::ModuleRow& row : view_.summary().modules | std::views::take(most_table_rows)) {
    const trace::Module& module = view_.trace().modules()[row.module];
    auto* item = new NumberRow(row.module);
    item->set_text(0, module.name(), row.path);
    item->set_time(1, row.forward);
    item->set_time(2, row.backward);
    set_total(*item, row.total, row.share);
    items[row.module] = item;
    if (items.contains(module.parent)) {
      items[module.parent]->addChild(item);
    } else {
      roots << item;
    }
  }
  modules_->addTopLevelItems(roots);
  modules_->expandToDepth(1);
}

void WorkTab::fill_kernels() {
  const QSignalBlocker quiet(kernels_);
  kernels_->clear();
  kernels_->headerItem()->setText(0, view_.summary().host_only ? "Operator" : "Kernel");
  QList<QTreeWidgetItem*> items;
  for (const auto& row : view_.summary().work_rows() | std::views::take(most_table_rows)) {
    auto* item = new NumberRow(row.name_id);
    item->set_text(0, trace::short_name(row.name), row.name);
    item->set_number(1, static_cast<double>(row.count), format_count(row.count));
    item->set_time(2, row.mean());
    set_total(*item, row.total, row.share);
    items << item;
  }
  kernels_->addTopLevelItems(items);
}

void WorkTab::apply_filter() {
  for (QTreeWidget* table : {modules_, kernels_}) filter_rows(*table, filter_->text().trimmed());
}

void WorkTab::follow_selection() {
  const Highlight shown = view_.selected_labels();
  show_row(*modules_, shown.module);
  show_row(*kernels_, shown.name);
}

}  // namespace reprise::ui
