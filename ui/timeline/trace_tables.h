#pragma once

#include <QSplitter>

#include "common/latest_job.h"
#include "timeline/trace_view.h"
#include "trace/summary.h"

class QTreeWidget;
class QTreeWidgetItem;

namespace reprise::ui {

/// The details of the selection, the module tree and the kernel table.
class TraceTables : public QSplitter {
  Q_OBJECT

 public:
  explicit TraceTables(TraceView& view);

 private:
  void count();
  void show_summary(trace::Summary summary);
  void fill_modules();
  void fill_kernels();
  void follow_selection();
  std::vector<std::vector<std::string>> summary_rows() const;
  std::vector<std::vector<std::string>> slice_rows(trace::SliceId slice) const;

  TraceView& view_;
  QTreeWidget* details_;
  QTreeWidget* modules_;
  QTreeWidget* kernels_;
  trace::Summary summary_;
  std::unordered_map<trace::ModuleId, QTreeWidgetItem*> module_items_;
  std::unordered_map<trace::StringId, QTreeWidgetItem*> kernel_items_;
  LatestJob counting_;
};

}  // namespace reprise::ui
