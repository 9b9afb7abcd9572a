#pragma once

#include <QWidget>

#include "window/open_run.h"

class QComboBox;

namespace reprise::ui {

class TracePage;

/// A run's recordings, one at a time.
class TimelinePage : public QWidget {
 public:
  TimelinePage();

  void refresh(const std::shared_ptr<OpenRun>& run);
  void open_recording(size_t index);

 protected:
  /// Nothing is loaded until the page is looked at.
  void showEvent(QShowEvent* event) override;

 private:
  std::shared_ptr<OpenRun> run_;
  QComboBox* recordings_;
  TracePage* trace_;
  bool has_opened_ = false;
};

}  // namespace reprise::ui
