#include "timeline/details_table.h"

#include <fmt/core.h>

#include <QBoxLayout>
#include <QHeaderView>

#include "base/text.h"
#include "common/table.h"
#include "trace/source_line.h"

namespace reprise::ui {

DetailsTable::DetailsTable(TraceView& view) : view_(view) {
  QTreeWidget* table = make_table("details", {"", ""}, 1);
  table->setTextElideMode(Qt::ElideMiddle);
  // One long key must not squeeze all values.
  table->header()->setSectionResizeMode(0, QHeaderView::Interactive);
  table->setColumnWidth(0, fontMetrics().horizontalAdvance("Marked range    "));
  (new QVBoxLayout(this))->addWidget(table);
  layout()->setContentsMargins(0, 0, 0, 0);
  for (const auto signal : {&TraceView::summary_changed, &TraceView::selection_changed}) {
    connect(&view, signal, this, [this, table] {
      if (!view_.loaded()) return table->clear();
      const trace::SliceId slice = view_.slice();
      fill_table(*table, slice == trace::no_slice ? summary_rows() : slice_rows(slice), "<<");
    });
  }
}

std::vector<std::vector<std::string>> DetailsTable::summary_rows() const {
  const trace::Summary& summary = view_.summary();
  const trace::TimeRange range = view_.marked().value_or(view_.trace().range());
  std::vector<std::vector<std::string>> rows = {
      {view_.marked() ? "Marked range" : "Whole trace", ""},
      {"Length", format_nanoseconds(range.length())}};
  if (summary.gpu_events > 0) {
    rows.push_back(
        {"GPU busy", format_share(trace::Summary::share(
                         summary.gpu_busy, view_.marked() ? range.length() : summary.gpu_span))});
    rows.push_back({"GPU events", format_count(summary.gpu_events)});
    rows.push_back({"Launches", fmt::format("{}, {} of graphs", format_count(summary.launch_calls),
                                            format_count(summary.graph_launches))});
  }
  for (size_t phase = 0; phase < trace::phase_count; ++phase) {
    const trace::Nanos time = summary.by_phase[phase];
    if (time == 0) continue;
    rows.push_back(
        {std::string(phase == 0 ? "no phase" : to_string(static_cast<trace::Phase>(phase))),
         fmt::format("{}, {}", format_nanoseconds(time),
                     format_share(trace::Summary::share(time, summary.work)))});
  }
  return rows;
}

std::vector<std::vector<std::string>> DetailsTable::slice_rows(trace::SliceId slice) const {
  const trace::Trace& trace = view_.trace();
  std::vector<std::vector<std::string>> rows = {
      {"Selected", std::string(to_string(trace.kind(slice)))},
      {"Name", trace.name(slice)},
      {"Module", trace.module_path(slice)},
      {"Phase", std::string(to_string(trace.phase(slice)))},
      {"Duration", format_nanoseconds(trace.duration(slice))},
      {"Start", format_nanoseconds(trace.start(slice) - trace.range().begin)},
      {"Source", source_line(trace, slice)}};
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
