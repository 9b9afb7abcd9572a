#pragma once

#include <QWidget>

#include "timeline/trace_view.h"

class QCheckBox;
class QComboBox;
class QTreeWidget;

namespace reprise::ui {

/// The nodes of one replayed graph, across its replays.
class GraphsTab : public QWidget {
 public:
  explicit GraphsTab(TraceView& view);

 private:
  void fill();
  void follow_selection();

  TraceView& view_;
  QComboBox* graphs_;
  QCheckBox* chain_only_;
  QTreeWidget* table_;
};

}  // namespace reprise::ui
