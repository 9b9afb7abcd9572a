#pragma once

#include <QWidget>

#include <array>
#include <filesystem>

#include "common/latest_job.h"
#include "timeline/trace_view.h"

class QLabel;

namespace reprise::ui {

/// Timelines one above the other, on one time scale and zoomed together. Each opens on a typical
/// step of its trace, and those steps start at the same place.
class TracePairView : public QWidget {
 public:
  struct Side {
    QString title;
    TraceSource source;
  };

  TracePairView();

  /// Loads one or two in the background. Errors show in the view.
  void open(const std::vector<Side>& sides);
  const TraceView& view(size_t side) const { return panes_[side].view; }

 private:
  struct Pane {
    TraceView view;
    QLabel* title = nullptr;
    QWidget* canvas = nullptr;
    trace::Nanos origin = 0;
  };

  void show_traces(const std::vector<std::shared_ptr<const LoadedTrace>>& traces);

  std::array<Pane, 2> panes_;
  LatestJob loading_;
};

}  // namespace reprise::ui
