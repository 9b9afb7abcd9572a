#pragma once

#include <QStackedWidget>

#include "window/open_run.h"

class QLabel;
class QTreeWidget;

namespace reprise::ui {

class EmptyState;
class TracePairView;

/// A run's latest comparison of eager and replayed steps.
class ComparePage : public QStackedWidget {
 public:
  ComparePage();
  void refresh(const std::shared_ptr<OpenRun>& run);

 private:
  std::shared_ptr<OpenRun> run_;
  size_t shown_count_ = 0;
  EmptyState* empty_;
  QLabel* verdict_;
  QTreeWidget* costs_;
  QTreeWidget* differences_;
  TracePairView* timelines_;
};

/// A run's latest list of what would block capture.
class CheckPage : public QStackedWidget {
 public:
  CheckPage();
  void refresh(const OpenRun& run);

 private:
  EmptyState* empty_;
  QLabel* verdict_;
  QTreeWidget* blockers_;
};

}  // namespace reprise::ui
