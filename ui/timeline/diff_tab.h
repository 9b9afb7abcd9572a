#pragma once

#include <QWidget>

#include "timeline/trace_view.h"
#include "trace/diff.h"

class QLabel;
class QTreeWidget;

namespace reprise::ui {

/// What changed from a baseline, another trace or a range, to the marked range or the whole trace.
class DiffTab : public QWidget {
 public:
  explicit DiffTab(TraceView& view);

  void use_file(const std::filesystem::path& file_or_folder);

 private:
  using Baseline = std::shared_ptr<const trace::MeanStep>;

  void use_shown();
  void take(Baseline baseline, const QString& name);
  void compare();
  void fill(const trace::Diff& diff);

  TraceView& view_;
  QLabel* status_;
  QTreeWidget* modules_;
  QTreeWidget* kernels_;
  Baseline baseline_;
  QString baseline_name_;
  LatestJob loading_, comparing_;
};

}  // namespace reprise::ui
