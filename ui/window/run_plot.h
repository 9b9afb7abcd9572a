#pragma once

#include <QWidget>

#include "window/curves.h"
#include "window/open_run.h"

class QCPAxisRect;
class QCPGraph;
class QCPTextElement;
class QCustomPlot;

namespace reprise::ui {

/// Loss above step time, on a background that tells eager from replayed steps.
class RunPlot : public QWidget {
  Q_OBJECT

 public:
  RunPlot();

  /// The others' curves are drawn over those of `run`.
  void show_runs(std::shared_ptr<const OpenRun> run,
                 std::vector<std::shared_ptr<const OpenRun>> others);
  void refresh();
  /// Where the mark of a recording is drawn.
  QPoint mark_position(size_t recording) const;

 signals:
  void recording_clicked(size_t index);

 protected:
  void changeEvent(QEvent* event) override;

 private:
  class Backdrop;

  void make_footer();
  void apply_colors();
  void fill_graphs();
  void add_precision_graphs();
  void add_extra_graphs();
  QCPGraph* add_graph(QCPAxisRect* area, const QColor& color, const QString& name);
  std::optional<size_t> mark_at(QPoint point) const;

  QCustomPlot* plot_;
  QCPAxisRect* loss_;
  QCPAxisRect* time_;
  QCPTextElement* step_label_;
  std::shared_ptr<const OpenRun> run_;
  std::vector<std::shared_ptr<const OpenRun>> others_;
  std::vector<CurvePoint> points_;
  bool shows_all_ = true;
  bool is_refreshing_ = false;
};

}  // namespace reprise::ui
