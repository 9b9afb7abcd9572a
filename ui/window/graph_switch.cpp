#include "window/graph_switch.h"

#include <QPainter>

#include "common/colors.h"

namespace reprise::ui {
namespace {

constexpr QSize track_size(42, 22);

}  // namespace

GraphSwitch::GraphSwitch() {
  setText("CUDA graph");
  setCheckable(true);
  setCursor(Qt::PointingHandCursor);
  setToolTip("Replays the step as a CUDA graph");
}

QSize GraphSwitch::sizeHint() const {
  return {fontMetrics().horizontalAdvance(text()) + track_size.width() + 20,
          track_size.height() + 8};
}

void GraphSwitch::paintEvent(QPaintEvent* /*event*/) {
  const Colors colors(palette());
  QPainter painter(this);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.drawText(rect().adjusted(5, 0, 0, 0), Qt::AlignVCenter, text());
  painter.setOpacity(isEnabled() ? 1 : 0.4);
  const QRectF track(
      QPointF(width() - track_size.width() - 5, (height() - track_size.height()) / 2.0),
      track_size);
  const double radius = track.height() / 2;
  painter.setPen(Qt::NoPen);
  painter.setBrush(isChecked() ? colors.replay : blend(colors.background, colors.text, 0.4));
  painter.drawRoundedRect(track, radius, radius);
  painter.setBrush(Qt::white);
  painter.drawEllipse(
      QPointF(isChecked() ? track.right() - radius : track.left() + radius, track.center().y()),
      radius - 3, radius - 3);
}

}  // namespace reprise::ui
