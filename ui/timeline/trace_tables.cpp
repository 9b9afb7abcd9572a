#include "timeline/trace_tables.h"

#include <fmt/core.h>

#include <QHeaderView>

#include "base/text.h"
#include "common/table.h"

namespace reprise::ui {
namespace {

/// More rows than anyone reads; the rest are the smallest.
constexpr size_t most_table_rows = 5000;

std::string percent(double share) { return fmt::format("{:.1f} %", 100 * share); }

void set_time(NumberRow& row, int column, trace::Nanos time) {
  row.set_number(column, static_cast<double>(time), time == 0 ? "" : format_nanoseconds(time));
}

template <typename Key>
QTreeWidgetItem* item_of(const std::unordered_map<Key, QTreeWidgetItem*>& items, Key key) {
  return items.contains(key) ? items.at(key) : nullptr;
}

}  // namespace

TraceTables::TraceTables(TraceView& view)
    : view_(view),
      details_(make_table("details", {"", ""}, 1)),
      modules_(make_table("modules", {"Module", "Forward", "Backward", "Share"}, 0)),
      kernels_(make_table("kernels", {"Kernel", "Count", "Mean", "Share"}, 0)) {
  modules_->setRootIsDecorated(true);
  modules_->setIndentation(12);
  details_->setTextElideMode(Qt::ElideMiddle);
  for (QTreeWidget* table : {details_, modules_, kernels_}) addWidget(table);
  setSizes({900, 1300, 1300});
  for (QTreeWidget* table : {modules_, kernels_}) {
    table->setSortingEnabled(true);
    table->sortByColumn(3, Qt::DescendingOrder);
    connect(table, &QTreeWidget::currentItemChanged, this, [this, table](QTreeWidgetItem* item) {
      if (!item) return;
      const uint32_t id = item->data(0, Qt::UserRole).toUInt();
      view_.select(trace::no_slice,
                   table == modules_ ? Highlight{.module = id} : Highlight{.name = id});
    });
  }
  connect(&view, &TraceView::trace_changed, this, [this] {
    show_summary({});
    count();
  });
  connect(&view, &TraceView::mark_changed, this, &TraceTables::count);
  connect(&view, &TraceView::selection_changed, this, &TraceTables::follow_selection);
}

void TraceTables::count() {
  if (!view_.loaded()) return counting_.cancel();
  counting_.start(
      [loaded = view_.loaded(), range = view_.marked()](const std::stop_token&) {
        return summarize(loaded->trace, {.range = range});
      },
      [this](trace::Summary summary) { show_summary(std::move(summary)); });
}

void TraceTables::show_summary(trace::Summary summary) {
  summary_ = std::move(summary);
  fill_modules();
  fill_kernels();
  follow_selection();
}

void TraceTables::fill_modules() {
  const QSignalBlocker quiet(modules_);
  modules_->clear();
  module_items_.clear();
  QList<QTreeWidgetItem*> roots;
  for (const trace::ModuleRow& row : summary_.modules | std::views::take(most_table_rows)) {
    const trace::Module& module = view_.trace().modules()[row.module];
    auto* item = new NumberRow;
    item->set_text(0, module.name(), row.path);
    item->setData(0, Qt::UserRole, row.module);
    set_time(*item, 1, row.forward);
    set_time(*item, 2, row.backward);
    item->set_number(3, row.share, percent(row.share));
    module_items_[row.module] = item;
    if (QTreeWidgetItem* parent = item_of(module_items_, module.parent)) {
      parent->addChild(item);
    } else {
      roots << item;
    }
  }
  modules_->addTopLevelItems(roots);
  modules_->expandToDepth(1);
}

void TraceTables::fill_kernels() {
  const QSignalBlocker quiet(kernels_);
  kernels_->clear();
  kernel_items_.clear();
  kernels_->headerItem()->setText(0, summary_.host_only ? "Operator" : "Kernel");
  QList<QTreeWidgetItem*> items;
  for (const auto& row : (summary_.host_only ? summary_.operators : summary_.kernels) |
                             std::views::take(most_table_rows)) {
    auto* item = new NumberRow;
    item->set_text(0, trace::short_name(row.name), row.name);
    item->setData(0, Qt::UserRole, row.name_id);
    item->set_number(1, static_cast<double>(row.count), format_count(row.count));
    set_time(*item, 2, row.mean());
    item->set_number(3, row.share, percent(row.share));
    items << (kernel_items_[row.name_id] = item);
  }
  kernels_->addTopLevelItems(items);
}

void TraceTables::follow_selection() {
  if (!view_.loaded()) return details_->clear();
  const trace::SliceId slice = view_.slice();
  Highlight shown = view_.highlight();
  if (slice != trace::no_slice)
    shown = {view_.trace().module_id(slice), view_.trace().name_id(slice)};
  for (const auto& [table, item] : {std::pair{modules_, item_of(module_items_, shown.module)},
                                    {kernels_, item_of(kernel_items_, shown.name)}}) {
    const QSignalBlocker quiet(table);
    table->setCurrentItem(item);
    if (item) table->scrollToItem(item);
  }
  fill_table(*details_, slice == trace::no_slice ? summary_rows() : slice_rows(slice), "<<");
}

std::vector<std::vector<std::string>> TraceTables::summary_rows() const {
  const trace::TimeRange range = view_.marked().value_or(view_.trace().range());
  std::vector<std::vector<std::string>> rows = {
      {view_.marked() ? "Marked range" : "Whole trace", ""},
      {"Length", format_nanoseconds(range.length())}};
  if (summary_.gpu_events > 0) {
    rows.push_back({"GPU busy", percent(trace::Summary::share(summary_.gpu_busy, range.length()))});
    rows.push_back({"GPU events", format_count(summary_.gpu_events)});
    rows.push_back({"Launches", fmt::format("{}, {} of graphs", format_count(summary_.launch_calls),
                                            format_count(summary_.graph_launches))});
  }
  for (size_t phase = 0; phase < trace::phase_count; ++phase) {
    const trace::Nanos time = summary_.by_phase[phase];
    if (time == 0) continue;
    rows.push_back(
        {std::string(phase == 0 ? "no phase" : to_string(static_cast<trace::Phase>(phase))),
         fmt::format("{}, {}", format_nanoseconds(time),
                     percent(trace::Summary::share(time, summary_.work)))});
  }
  return rows;
}

std::vector<std::vector<std::string>> TraceTables::slice_rows(trace::SliceId slice) const {
  const trace::Trace& trace = view_.trace();
  std::vector<std::vector<std::string>> rows = {
      {"Selected", std::string(to_string(trace.kind(slice)))},
      {"Name", trace.name(slice)},
      {"Module", trace.module_path(slice)},
      {"Phase", std::string(to_string(trace.phase(slice)))},
      {"Duration", format_nanoseconds(trace.duration(slice))},
      {"Start", format_nanoseconds(trace.start(slice) - trace.range().begin)}};
  if (const trace::SliceId call = trace.launch_of(slice); call != trace::no_slice) {
    rows.push_back({"Launched by", trace.name(call)});
  }
  for (const trace::Arg& arg : trace.args(slice)) {
    if (arg.key != "module_fqn" && arg.key != "autograd_phase")
      rows.push_back({arg.key, arg.value});
  }
  std::erase_if(rows, [](const auto& row) { return row[1].empty(); });
  return rows;
}

}  // namespace reprise::ui
