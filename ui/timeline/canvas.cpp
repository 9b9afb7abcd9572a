#include "timeline/canvas.h"

#include <QApplication>
#include <QHelpEvent>
#include <QScrollBar>
#include <QToolTip>

#include <cmath>

#include "common/text.h"
#include "timeline/piece_style.h"

namespace reprise::ui {
namespace {

constexpr size_t tracks_when_folded = 2;
/// Python stacks would otherwise push the GPU out of sight.
constexpr size_t most_tracks_unfolded_at_first = 16;
constexpr int gap_between_groups = 7;

}  // namespace

Canvas::Canvas(TraceView& view, QWidget* parent) : QAbstractScrollArea(parent), view_(view) {
  setObjectName("canvas");
  setFocusPolicy(Qt::StrongFocus);
  setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
  setFrameShape(QFrame::NoFrame);
  viewport()->setMouseTracking(true);
  QFont small = font();
  small.setPointSizeF(small.pointSizeF() * 0.9);
  setFont(small);
  connect(&view, &TraceView::trace_changed, this, &Canvas::take_trace);
  connect(&view, &TraceView::reveal_wanted, this, &Canvas::reveal);
  for (const auto signal :
       {&TraceView::view_changed, &TraceView::selection_changed, &TraceView::mark_changed}) {
    connect(&view, signal, viewport(), qOverload<>(&QWidget::update));
  }
  connect(verticalScrollBar(), &QScrollBar::actionTriggered, this,
          [this] { follows_work_ = false; });
}

void Canvas::take_trace() {
  folded_.clear();
  for (size_t group = 0; view_.loaded() && group < view_.loaded()->groups.size(); ++group) {
    folded_.push_back(view_.loaded()->groups[group].tracks.size() > most_tracks_unfolded_at_first);
  }
  follows_work_ = true;
  lay_out();
}

void Canvas::lay_out() {
  lines_.clear();
  const int text = fontMetrics().height();
  const auto is_stream = [&](const TrackGroup& group) {
    return group.holds_work && !view_.trace().gpu_work().empty();
  };
  int top = gap_between_groups / 2;
  for (size_t index = 0; index < folded_.size(); ++index) {
    const TrackGroup& group = view_.loaded()->groups[index];
    const size_t count =
        std::min(group.tracks.size(), folded_[index] ? tracks_when_folded : group.tracks.size());
    for (size_t track = 0; track < count; ++track) {
      // A group is at least as high as its two lines of title.
      lines_.push_back({index, &group.tracks[track], top,
                        count == 1 || (track == 0 && is_stream(group)) ? 2 * text + 4 : text + 3});
      top += lines_.back().height;
    }
    top += gap_between_groups;
  }
  const int room = viewport()->height() - ruler_height();
  verticalScrollBar()->setRange(0, std::max(top - room, 0));
  verticalScrollBar()->setPageStep(room);
  verticalScrollBar()->setSingleStep(text);
  if (follows_work_) scroll_to_work();
  viewport()->update();
}

void Canvas::scroll_to_work() {
  const auto work = std::ranges::find_if(
      lines_, [&](const Line& line) { return view_.loaded()->groups[line.group].holds_work; });
  if (work == lines_.end()) return;
  verticalScrollBar()->setValue(work->top + work->height + gap_between_groups -
                                verticalScrollBar()->pageStep());
}

void Canvas::resizeEvent(QResizeEvent* /*event*/) { lay_out(); }

int Canvas::y_of(const Line& line) const {
  return ruler_height() + line.top - verticalScrollBar()->value();
}

double Canvas::x_of(trace::Nanos time) const {
  const trace::TimeRange visible = view_.visible();
  const double share =
      static_cast<double>(time - visible.begin) / static_cast<double>(visible.length());
  return gutter + std::clamp(share, -1.0, 2.0) * (viewport()->width() - gutter);
}

trace::Nanos Canvas::time_at(double x) const {
  const double share = (x - gutter) / std::max(viewport()->width() - gutter, 1);
  return view_.visible().begin +
         std::llround(share * static_cast<double>(view_.visible().length()));
}

trace::Nanos Canvas::resolution() const {
  return std::max<trace::Nanos>(time_at(gutter + 1) - time_at(gutter), 1);
}

QRect Canvas::rect_of(const Line& line, trace::TimeRange range) const {
  const int left = std::max(static_cast<int>(x_of(range.begin)), gutter);
  const int right = std::min(static_cast<int>(x_of(range.end)), viewport()->width());
  return {left, y_of(line), std::max(right - left, 1), line.height - 1};
}

std::span<const Canvas::Line> Canvas::visible_lines() const {
  const auto first = std::ranges::partition_point(
      lines_, [&](const Line& line) { return y_of(line) + line.height <= ruler_height(); });
  return {first, std::ranges::partition_point(first, lines_.end(), [&](const Line& line) {
            return y_of(line) < viewport()->height();
          })};
}

const Canvas::Line* Canvas::line_at(int y) const {
  for (const Line& line : visible_lines()) {
    if (y >= std::max(y_of(line), ruler_height()) && y < y_of(line) + line.height) return &line;
  }
  return nullptr;
}

const Canvas::Line* Canvas::line_of(trace::SliceId slice) const {
  const auto line =
      std::ranges::find_if(lines_, [&](const Line& any) { return any.track->row.holds(slice); });
  return line == lines_.end() ? nullptr : &*line;
}

std::optional<Piece> Canvas::piece_at(QPoint point) const {
  const Line* line = line_at(point.y());
  if (!line || point.x() < gutter) return std::nullopt;
  // Thin pieces can be hit from a little way off.
  for (const int reach : {0, 3}) {
    const trace::TimeRange near{time_at(point.x() - reach), time_at(point.x() + reach + 1) + 1};
    const std::vector<Piece> pieces = pieces_of(view_.trace(), *line->track, near, resolution());
    if (!pieces.empty()) return pieces.back();
  }
  return std::nullopt;
}

QRect Canvas::widest_work(const QString& text) const {
  QRect widest;
  for (const Line& line : visible_lines()) {
    if (!view_.loaded()->groups[line.group].holds_work) continue;
    const trace::Trace& trace = view_.trace();
    for (const Piece& piece : pieces_of(trace, *line.track, view_.visible(), resolution())) {
      const QRect rect = rect_of(line, piece.range);
      const bool is_work =
          is_kernel(trace.kind(piece.slice)) || trace.kind(piece.slice) == trace::Kind::op;
      if (!is_work || piece.count > 1 || rect.width() <= widest.width()) continue;
      if (to_qt(trace.name(piece.slice) + " " + trace.module_path(piece.slice)).contains(text))
        widest = rect;
    }
  }
  return widest;
}

void Canvas::reveal(trace::SliceId slice) {
  follows_work_ = false;
  if (!line_of(slice)) {
    const std::vector<TrackGroup>& groups = view_.loaded()->groups;
    const auto holds = [&](const TrackGroup& group) {
      return group.tracks.front().row.first <= slice && slice < group.tracks.back().row.last;
    };
    folded_[std::ranges::find_if(groups, holds) - groups.begin()] = false;
    lay_out();
  }
  const Line& line = *line_of(slice);
  if (line_at(y_of(line)) != &line)
    verticalScrollBar()->setValue(line.top - viewport()->height() / 2);
  const trace::TimeRange range = view_.trace().range(slice);
  const bool is_whole = view_.visible().clipped_to(range) == range;
  if (is_whole && range.length() >= 2 * resolution()) return;
  const trace::Nanos margin =
      std::clamp(view_.visible().length() / 2, range.length(), 100 * range.length() + 100);
  view_.jump_to({range.middle() - margin, range.middle() + margin});
}

std::optional<trace::TimeRange> Canvas::selected_range() const {
  return view_.slice() == trace::no_slice ? view_.marked() : view_.trace().range(view_.slice());
}

void Canvas::click(QPoint point) {
  if (const Line* line = line_at(point.y()); line && point.x() < gutter) {
    folded_[line->group].flip();
    follows_work_ = false;
    return lay_out();
  }
  const std::optional<Piece> piece = piece_at(point);
  if (!piece) view_.mark(std::nullopt);
  if (piece && piece->band && piece->band->module == trace::no_module)
    view_.mark(piece->band->range);
  view_.select(piece ? piece->slice : trace::no_slice,
               {piece && piece->band ? piece->band->module : trace::no_module});
}

void Canvas::wheelEvent(QWheelEvent* event) {
  const QPoint turn = event->angleDelta();
  const bool can_scroll = verticalScrollBar()->maximum() > 0;
  if (event->modifiers() & Qt::ShiftModifier || std::abs(turn.x()) > std::abs(turn.y())) {
    view_.pan(time_at(gutter - (turn.x() + turn.y())) - time_at(gutter));
  } else if (event->modifiers() & Qt::ControlModifier || !can_scroll) {
    view_.zoom(std::pow(0.8, turn.y() / 120.0),
               time_at(std::max<double>(event->position().x(), gutter)));
  } else {
    QAbstractScrollArea::wheelEvent(event);
  }
}

void Canvas::mousePressEvent(QMouseEvent* event) {
  pressed_at_ = pointer_ = event->pos();
  dragged_ = false;
}

void Canvas::mouseMoveEvent(QMouseEvent* event) {
  const QPoint before = std::exchange(pointer_, event->pos());
  if (!pressed_at_ || !view_.loaded()) return;
  dragged_ = dragged_ || (pointer_ - *pressed_at_).manhattanLength() > 3;
  if (!dragged_) return;
  if (event->modifiers() & Qt::ShiftModifier || pressed_at_->y() < ruler_height()) {
    const auto [left, right] = std::minmax({pressed_at_->x(), pointer_.x()});
    view_.select(trace::no_slice, view_.highlight());
    view_.mark(trace::TimeRange{time_at(left), time_at(right)});
  } else {
    view_.pan(time_at(before.x()) - time_at(pointer_.x()));
    verticalScrollBar()->setValue(verticalScrollBar()->value() + before.y() - pointer_.y());
  }
}

void Canvas::mouseReleaseEvent(QMouseEvent* event) {
  if (std::exchange(pressed_at_, std::nullopt) && !dragged_) click(event->pos());
}

void Canvas::mouseDoubleClickEvent(QMouseEvent* event) {
  if (const std::optional<Piece> piece = piece_at(event->pos())) view_.jump_to(piece->range);
}

/// The pointer if it is over the lanes, else a selection in view, else the middle.
trace::Nanos Canvas::zoom_anchor() const {
  if (viewport()->underMouse() && pointer_.x() > gutter) return time_at(pointer_.x());
  const trace::Nanos selected = selected_range().value_or(view_.visible()).middle();
  return view_.visible().contains(selected) ? selected : view_.visible().middle();
}

void Canvas::select_work_in_view() {
  const std::vector<TrackGroup>& groups = view_.loaded()->groups;
  const auto work = std::ranges::find_if(groups, &TrackGroup::holds_work);
  if (view_.trace().size() == 0) return;
  const trace::Row row =
      work == groups.end() ? view_.trace().lanes().front().rows.front() : work->tracks.front().row;
  view_.go_to(slice_near(view_.trace(), row, view_.visible().middle()));
}

void Canvas::keyPressEvent(QKeyEvent* event) {
  if (!view_.loaded()) return QAbstractScrollArea::keyPressEvent(event);
  const int key = event->key();
  const int right = (key == Qt::Key_Right) - (key == Qt::Key_Left);
  const int down = (key == Qt::Key_Down) - (key == Qt::Key_Up);
  if (view_.slice() != trace::no_slice && (right != 0 || down != 0))
    return view_.go_to(neighbour_of(*view_.loaded(), view_.slice(), right, down));
  const trace::Nanos length = view_.visible().length();
  switch (key) {
    case Qt::Key_W:
      return view_.zoom(0.75, zoom_anchor());
    case Qt::Key_S:
      return view_.zoom(1 / 0.75, zoom_anchor());
    case Qt::Key_A:
    case Qt::Key_Left:
      return view_.pan(-length / 8);
    case Qt::Key_D:
    case Qt::Key_Right:
      return view_.pan(length / 8);
    case Qt::Key_Return:
    case Qt::Key_Enter:
      return select_work_in_view();
    case Qt::Key_F:
      return view_.jump_to(selected_range().value_or(view_.trace().range()));
    case Qt::Key_M:
      return view_.mark(selected_range() == view_.marked() ? std::nullopt : selected_range());
    case Qt::Key_Backspace:
      return view_.go_back();
    case Qt::Key_Escape:
      return click({});
    default:
      QAbstractScrollArea::keyPressEvent(event);
  }
}

bool Canvas::viewportEvent(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QAbstractScrollArea::viewportEvent(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  QString text;
  if (const std::optional<Piece> piece = piece_at(help->pos()))
    text = description_of(*piece, view_.trace());
  if (const Line* line = line_at(help->y()); line && help->x() < gutter) {
    const TrackGroup& group = view_.loaded()->groups[line->group];
    text = to_qt(group.title + "\n" + group.subtitle).trimmed();
  }
  QToolTip::showText(help->globalPos(), text.isEmpty() ? text : plain_tooltip(text), viewport(),
                     QRect(help->pos(), QSize(1, 1)));
  return true;
}

}  // namespace reprise::ui
