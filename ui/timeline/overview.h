#pragma once

#include <QWidget>

#include "timeline/trace_view.h"

namespace reprise::ui {

/// How busy the whole trace is, with a frame around the part in view. A click moves the view there.
class Overview : public QWidget {
 public:
  explicit Overview(TraceView& view);

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override { mouseMoveEvent(event); }
  void mouseMoveEvent(QMouseEvent* event) override;

 private:
  QRect strip() const;

  TraceView& view_;
};

}  // namespace reprise::ui
