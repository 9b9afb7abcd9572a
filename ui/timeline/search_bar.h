#pragma once

#include <QWidget>

#include "timeline/trace_view.h"

class QLabel;
class QLineEdit;

namespace reprise::ui {

/// Finds slices by name or module, and steps through them in the order of time.
class SearchBar : public QWidget {
 public:
  /// The key / anywhere in the window of `timeline` leads here while that shows.
  SearchBar(TraceView& view, QWidget& timeline);

 private:
  void search();
  void go_to_match(int direction);

  TraceView& view_;
  QLineEdit* field_;
  QLabel* count_;
  std::vector<trace::SliceId> matches_;
  size_t match_ = 0;
  LatestJob searching_;
};

}  // namespace reprise::ui
