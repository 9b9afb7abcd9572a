#include "timeline/overview.h"

#include <QMouseEvent>
#include <QPainter>

#include <numeric>

#include "base/text.h"
#include "common/colors.h"
#include "common/text.h"
#include "timeline/canvas.h"

namespace reprise::ui {

Overview::Overview(TraceView& view) : view_(view) {
  setFixedHeight(30);
  setCursor(Qt::PointingHandCursor);
  for (const auto signal : {&TraceView::trace_changed, &TraceView::view_changed}) {
    connect(&view, signal, this, qOverload<>(&QWidget::update));
  }
}

QRect Overview::strip() const { return rect().adjusted(Canvas::gutter, 2, -2, -2); }

void Overview::paintEvent(QPaintEvent* /*event*/) {
  if (!view_.loaded()) return;
  const Colors colors(palette());
  const trace::TimeRange whole = view_.trace().range();
  const QRect area = strip();
  QPainter painter(this);
  painter.setPen(colors.faint_text);
  painter.drawText(rect().adjusted(6, 0, 0, 0), Qt::AlignVCenter,
                   "All " + to_qt(format_nanoseconds(whole.length())));
  painter.fillRect(area, colors.background);
  const std::vector<float>& activity = view_.loaded()->activity;
  for (int x = 0; x < area.width(); ++x) {
    const auto first = activity.begin() + x * std::ssize(activity) / area.width();
    const auto last =
        std::max(first + 1, activity.begin() + (x + 1) * std::ssize(activity) / area.width());
    const auto height = static_cast<int>(
        std::ceil(std::min(std::reduce(first, last) / (last - first), 1.0F) * area.height()));
    painter.fillRect(area.left() + x, area.bottom() + 1 - height, 1, height,
                     blend(colors.accent, colors.background, 0.55));
  }
  const auto x_of = [&](trace::Nanos time) {
    const double share =
        static_cast<double>(time - whole.begin) / std::max<trace::Nanos>(whole.length(), 1);
    return area.left() + static_cast<int>(std::clamp(share, 0.0, 1.0) * area.width());
  };
  painter.setPen(QPen(colors.text, 2));
  painter.drawRect(QRect(QPoint(x_of(view_.visible().begin), 1),
                         QPoint(x_of(view_.visible().end), height() - 2)));
}

void Overview::mouseMoveEvent(QMouseEvent* event) {
  if (!view_.loaded()) return;
  const trace::TimeRange whole = view_.trace().range();
  const double share = (event->position().x() - strip().left()) / strip().width();
  view_.pan(whole.begin + std::llround(share * static_cast<double>(whole.length())) -
            view_.visible().middle());
}

}  // namespace reprise::ui
