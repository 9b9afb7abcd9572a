#pragma once

#include <QWidget>

#include "timeline/trace_view.h"

class QLineEdit;
class QTreeWidget;

namespace reprise::ui {

/// The module tree and the kernel table, with one filter for both.
class WorkTab : public QWidget {
 public:
  explicit WorkTab(TraceView& view);

 private:
  void fill_modules();
  void fill_kernels();
  void apply_filter();
  void follow_selection();

  TraceView& view_;
  QLineEdit* filter_;
  QTreeWidget* modules_;
  QTreeWidget* kernels_;
};

}  // namespace reprise::ui
