#include <QPainter>

#include <cmath>

#include "common/text.h"
#include "timeline/canvas.h"
#include "timeline/piece_style.h"

namespace reprise::ui {
namespace {

/// 1, 2 or 5 times a power of ten.
trace::Nanos round_step(trace::Nanos least) {
  for (trace::Nanos power = 1;; power *= 10) {
    for (const int digit : {1, 2, 5}) {
      if (digit * power >= least) return digit * power;
    }
  }
}

/// With as many decimals as tell one tick from the next.
QString tick_label(trace::Nanos time, trace::Nanos step, trace::Nanos latest) {
  int exponent = 0;
  while (exponent < 9 && static_cast<double>(latest) >= std::pow(10, exponent + 3)) exponent += 3;
  const int decimals = std::max(exponent - static_cast<int>(std::log10(step)), 0);
  const QString number =
      QString::number(static_cast<double>(time) / std::pow(10, exponent), 'f', decimals);
  return number + std::array{" ns", " µs", " ms", " s"}[exponent / 3];
}

}  // namespace

void Canvas::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(viewport());
  painter.fillRect(viewport()->rect(), Colors(palette()).background);
  if (!view_.loaded()) return;
  paint_ruler(painter);
  painter.setClipRect(viewport()->rect().adjusted(0, ruler_height(), 0, 0));
  paint_titles(painter);
  painter.setClipRect(viewport()->rect().adjusted(gutter, ruler_height(), 0, 0));
  for (const Line& line : visible_lines()) paint_line(painter, line);
  paint_selection(painter);
}

void Canvas::paint_ruler(QPainter& painter) const {
  const Colors colors(palette());
  const trace::Nanos origin = view_.trace().range().begin;
  const trace::TimeRange visible{view_.visible().begin - origin, view_.visible().end - origin};
  const trace::Nanos step = round_step(time_at(gutter + 110) - time_at(gutter));
  painter.fillRect(0, 0, viewport()->width(), ruler_height(), palette().window());
  for (trace::Nanos tick = visible.begin / step * step; tick < visible.end; tick += step) {
    if (tick < visible.begin) continue;
    const auto x = static_cast<int>(x_of(origin + tick));
    painter.fillRect(x, 4, 1, viewport()->height(), colors.grid);
    painter.setPen(colors.faint_text);
    painter.drawText(QRect(x + 4, 0, 120, ruler_height()), Qt::AlignVCenter,
                     tick_label(tick, step, visible.end));
  }
}

void Canvas::paint_titles(QPainter& painter) const {
  const Colors colors(palette());
  const int text = fontMetrics().height();
  painter.fillRect(0, 0, gutter - 1, viewport()->height(), palette().window());
  std::optional<size_t> titled;
  for (const Line& line : visible_lines()) {
    if (y_of(line) < ruler_height() - 2 || std::exchange(titled, line.group) == line.group)
      continue;
    const TrackGroup& group = view_.loaded()->groups[line.group];
    const bool is_top = line.track == group.tracks.data();
    if (is_top) painter.fillRect(0, y_of(line) - 4, viewport()->width(), 1, colors.grid);
    const QString arrow = group.tracks.size() <= 2 ? "" : folded_[line.group] ? "▸ " : "▾ ";
    const auto write = [&](int row, const QColor& color, const QString& words) {
      painter.setPen(color);
      painter.drawText(QRect(6, y_of(line) + row * text + 1, gutter - 8, text), Qt::AlignVCenter,
                       fontMetrics().elidedText(words, Qt::ElideRight, gutter - 10));
    };
    write(0, colors.text, arrow + to_qt(group.title));
    const bool has_room = is_top || (&line != &lines_.back() && (&line)[1].group == line.group);
    if (has_room) write(1, colors.faint_text, to_qt(group.subtitle));
  }
}

void Canvas::paint_line(QPainter& painter, const Line& line) const {
  const Colors colors(palette());
  for (const Piece& piece : pieces_of(view_.trace(), *line.track, view_.visible(), resolution())) {
    QRect rect = rect_of(line, piece.range);
    if (rect.width() > 3) rect.setWidth(rect.width() - 1);
    const QColor color = color_of(piece, view_, colors);
    painter.fillRect(rect, color);
    if (rect.width() < 24) continue;
    painter.setPen(qGray(color.rgb()) > 135 ? QColor(20, 20, 20) : QColor(Qt::white));
    rect.adjust(3, 0, -1, 0);
    const QString caption = caption_of(piece, view_.trace()).left(rect.width() / 3);
    painter.drawText(rect, Qt::AlignVCenter | Qt::TextSingleLine,
                     fontMetrics().elidedText(caption, Qt::ElideRight, rect.width()));
  }
}

void Canvas::paint_selection(QPainter& painter) const {
  const Colors colors(palette());
  if (const auto& marked = view_.marked()) {
    QColor veil = colors.accent;
    veil.setAlpha(35);
    painter.setPen(colors.accent);
    painter.setBrush(veil);
    painter.drawRect(
        QRectF(QPointF(x_of(marked->begin), 0), QPointF(x_of(marked->end), viewport()->height())));
  }
  const trace::Trace& trace = view_.trace();
  const trace::SliceId slice = view_.slice();
  if (slice == trace::no_slice) return;
  const auto start_of = [&](trace::SliceId id) -> std::optional<QPointF> {
    const Line* line = id == trace::no_slice ? nullptr : line_of(id);
    if (!line) return std::nullopt;
    return QPointF(x_of(trace.start(id)), y_of(*line) + line->height / 2.0);
  };
  painter.setBrush(Qt::NoBrush);
  painter.setPen(QPen(colors.text, 2));
  if (const Line* line = line_of(slice);
      line && !trace.range(slice).clipped_to(view_.visible()).empty()) {
    painter.drawRect(rect_of(*line, trace.range(slice)));
  }
  const std::span<const trace::SliceId> launched = trace.launched_by(slice);
  const auto from = start_of(launched.empty() ? trace.launch_of(slice) : slice);
  const auto to = start_of(launched.empty() ? slice : launched.front());
  if (!from || !to) return;
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(colors.text, 1));
  painter.setBrush(colors.text);
  painter.drawLine(*from, *to);
  painter.drawEllipse(*from, 2, 2);
  const QLineF back = QLineF(*to, *from).unitVector();
  const QPointF along(back.dx(), back.dy());
  const QPointF across(-back.dy(), back.dx());
  painter.drawPolygon(QPolygonF({*to, *to + 8 * along + 3 * across, *to + 8 * along - 3 * across}));
}

}  // namespace reprise::ui
