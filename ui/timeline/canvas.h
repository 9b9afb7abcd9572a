#pragma once

#include <QAbstractScrollArea>

#include "timeline/trace_view.h"

namespace reprise::ui {

/// The ruler and the tracks.
class Canvas : public QAbstractScrollArea {
  Q_OBJECT

 public:
  static constexpr int gutter = 150;

  explicit Canvas(TraceView& view, QWidget* parent = nullptr);

  /// In the viewport: the widest visible kernel (or, without any, operator) whose name or module
  /// holds `text`.
  QRect widest_work(const QString& text) const;

 protected:
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  bool viewportEvent(QEvent* event) override;

 private:
  /// A track's place. `top` counts from the top of the first.
  struct Line {
    size_t group = 0;
    const Track* track = nullptr;
    int top = 0;
    int height = 0;
  };

  void take_trace();
  void reveal(trace::SliceId slice);
  void lay_out();
  void scroll_to_work();
  int ruler_height() const { return fontMetrics().height() + 8; }
  int y_of(const Line& line) const;
  double x_of(trace::Nanos time) const;
  trace::Nanos time_at(double x) const;
  trace::Nanos resolution() const;
  QRect rect_of(const Line& line, trace::TimeRange range) const;
  std::span<const Line> visible_lines() const;
  const Line* line_at(int y) const;
  const Line* line_of(trace::SliceId slice) const;
  std::optional<Piece> piece_at(QPoint point) const;
  std::optional<trace::TimeRange> selected_range() const;
  void click(QPoint point);
  trace::Nanos zoom_anchor() const;
  void select_work_in_view();

  // canvas_paint.cpp
  void paint_ruler(QPainter& painter) const;
  void paint_line(QPainter& painter, const Line& line) const;
  void paint_titles(QPainter& painter) const;
  void paint_selection(QPainter& painter) const;

  TraceView& view_;
  std::vector<Line> lines_;
  std::vector<bool> folded_;
  bool follows_work_ = true;
  std::optional<QPoint> pressed_at_;
  QPoint pointer_;
  bool dragged_ = false;
};

}  // namespace reprise::ui
