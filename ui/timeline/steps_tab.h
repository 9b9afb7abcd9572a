#pragma once

#include <QWidget>

#include "timeline/trace_view.h"

class QTreeWidget;

namespace reprise::ui {

/// Where each step's time went. A row marks its step.
class StepsTab : public QWidget {
 public:
  explicit StepsTab(TraceView& view);

 private:
  void fill();

  TraceView& view_;
  QTreeWidget* table_ = nullptr;
};

}  // namespace reprise::ui
