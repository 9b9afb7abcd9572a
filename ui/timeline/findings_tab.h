#pragma once

#include <QWidget>

#include "timeline/trace_view.h"

class QLabel;
class QTreeWidget;

namespace reprise::ui {

/// What costs the steps time, largest first. A row leads to its worst case.
class FindingsTab : public QWidget {
 public:
  explicit FindingsTab(TraceView& view);

 private:
  void fill();

  TraceView& view_;
  QTreeWidget* table_;
  QLabel* fix_;
};

}  // namespace reprise::ui
