#include "window/run_plot.h"

#include <qcustomplot.h>

#include <utility>

#include "common/colors.h"
#include "common/text.h"

namespace reprise::ui {
namespace {

constexpr int64_t most_points = 1000;
constexpr int mark_size = 7;

QColor color_of(run::StepMode mode, const Colors& colors) {
  return std::array{colors.eager, colors.capture, colors.replay}[std::to_underlying(mode)];
}

}  // namespace

/// The tint of each mode with its name, and the marks of recordings.
class RunPlot::Backdrop final : public QCPLayerable {
 public:
  explicit Backdrop(RunPlot& owner) : QCPLayerable(owner.plot_, "background"), owner_(owner) {}

 private:
  void applyDefaultAntialiasingHint(QCPPainter* painter) const override {
    painter->setAntialiasing(false);
  }

  void draw(QCPPainter* painter) override {
    if (!owner_.run_) return;
    const Colors colors(owner_.palette());
    const std::vector<CurvePoint>& points = owner_.points_;
    for (auto first = points.begin(); first != points.end();) {
      const auto next = std::find_if(
          first, points.end(), [&](const CurvePoint& point) { return point.mode != first->mode; });
      draw_stretch(*painter, colors, first->first_step, next[-1].last_step, first->mode);
      first = next;
    }
    painter->setAntialiasing(true);
    painter->setPen(Qt::NoPen);
    painter->setBrush(colors.warning);
    for (size_t index = 0; index < owner_.run_->history.recordings.size(); ++index) {
      const QPoint at = owner_.mark_position(index);
      if (at.x() < owner_.loss_->left() || at.x() > owner_.loss_->right() + 1) continue;
      painter->drawPolygon(
          QPolygon({at + QPoint(-mark_size, -mark_size), at + QPoint(mark_size, -mark_size),
                    at + QPoint(0, mark_size)}));
    }
  }

  void draw_stretch(QPainter& painter, const Colors& colors, int64_t first, int64_t last,
                    run::StepMode mode) const {
    const QCPAxis* steps = owner_.loss_->axis(QCPAxis::atBottom);
    const auto x_of = [&](double step) {
      return static_cast<int>(std::clamp(steps->coordToPixel(step), -1e5, 1e5));
    };
    const int left = x_of(static_cast<double>(first) - 1);
    const int width = std::max(x_of(static_cast<double>(last)) - left, 1);
    for (const QCPAxisRect* area : {owner_.loss_, owner_.time_}) {
      const QRect stretch = QRect(left, area->top(), width, area->height()) & area->rect();
      painter.fillRect(stretch, colors.tint(color_of(mode, colors)));
      if (area != owner_.time_ || stretch.width() < 50) continue;
      painter.setPen(colors.faint_text);
      painter.drawText(stretch.adjusted(5, 2, 0, 0), to_qt(to_string(mode)));
    }
  }

  RunPlot& owner_;
};

RunPlot::RunPlot()
    : plot_(new QCustomPlot),
      loss_(plot_->axisRect()),
      time_(new QCPAxisRect(plot_)),
      step_label_(new QCPTextElement(plot_, "step", font())) {
  setObjectName("plot");
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 0, 0, 0);
  column->addWidget(plot_);
  plot_->setMinimumHeight(220);
  plot_->setFocusPolicy(Qt::NoFocus);
  plot_->plotLayout()->addElement(1, 0, time_);
  plot_->plotLayout()->setRowStretchFactors({3, 2});
  plot_->plotLayout()->setRowSpacing(0);
  plot_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
  plot_->setPlottingHint(QCP::phFastPolylines);
  make_footer();
  new Backdrop(*this);
  auto* aligned = new QCPMarginGroup(plot_);
  for (QCPAxisRect* area : {loss_, time_}) {
    area->setMarginGroup(QCP::msLeft | QCP::msRight, aligned);
    area->setRangeDrag(Qt::Horizontal);
    area->setRangeZoom(Qt::Horizontal);
    QCPAxis* steps = area->axis(QCPAxis::atBottom);
    steps->setNumberFormat("g");
    steps->setNumberPrecision(10);
    for (QCPAxis* axis : area->axes()) {
      axis->setLayer("axes");
      axis->grid()->setLayer("grid");
    }
    connect(steps, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this,
            [this](QCPRange range) {
              if (is_refreshing_) return;
              shows_all_ = false;
              const QSignalBlocker once(loss_->axis(QCPAxis::atBottom));
              loss_->axis(QCPAxis::atBottom)->setRange(range);
              refresh();
            });
  }
  loss_->axis(QCPAxis::atBottom)->setTickLabels(false);
  time_->axis(QCPAxis::atLeft)->ticker()->setTickCount(3);
  loss_->axis(QCPAxis::atLeft)->setLabel("loss");
  time_->axis(QCPAxis::atLeft)->setLabel("ms per step");
  connect(plot_, &QCustomPlot::mouseDoubleClick, this, [this] {
    shows_all_ = true;
    refresh();
  });
  connect(plot_, &QCustomPlot::mousePress, this, [this](const QMouseEvent* event) {
    if (const std::optional<size_t> mark = mark_at(event->pos())) emit recording_clicked(*mark);
  });
  connect(plot_, &QCustomPlot::mouseMove, this, [this](const QMouseEvent* event) {
    const bool on_mark = mark_at(event->pos()).has_value();
    plot_->setCursor(on_mark ? Qt::PointingHandCursor : Qt::ArrowCursor);
    plot_->setToolTip(on_mark ? "Open this recording"
                              : "Wheel zooms, drag pans, a double click shows all");
  });
  apply_colors();
}

/// The legend shares a line with the axis's name, where it hides no curve.
void RunPlot::make_footer() {
  auto* footer = new QCPLayoutInset;
  plot_->plotLayout()->addElement(2, 0, footer);
  step_label_->setMargins({50, 1, 0, 2});
  footer->addElement(step_label_, Qt::AlignLeft | Qt::AlignTop);
  QCPLegend* legend = plot_->legend;
  footer->addElement(legend, Qt::AlignRight | Qt::AlignTop);
  legend->setFillOrder(QCPLayoutGrid::foColumnsFirst);
  legend->setWrap(5);
  legend->setIconSize(22, fontMetrics().height() + 1);
  legend->setMargins({0, 1, 14, 2});
  legend->setBorderPen(Qt::NoPen);
  legend->setBrush(Qt::NoBrush);
  legend->setVisible(true);
  time_->setMinimumMargins({15, 8, 15, 0});
}

void RunPlot::changeEvent(QEvent* event) {
  if (event->type() != QEvent::PaletteChange) return;
  apply_colors();
  refresh();
}

void RunPlot::apply_colors() {
  const Colors colors(palette());
  plot_->setBackground(colors.background);
  step_label_->setTextColor(colors.text);
  plot_->legend->setTextColor(colors.text);
  for (QCPAxis* axis : loss_->axes() + time_->axes()) {
    axis->setBasePen(colors.grid);
    axis->setTickPen(colors.grid);
    axis->setSubTicks(false);
    axis->setTickLabelColor(colors.faint_text);
    axis->setLabelColor(colors.text);
    axis->grid()->setPen(colors.grid);
    axis->grid()->setZeroLinePen(Qt::NoPen);
  }
}

QPoint RunPlot::mark_position(size_t recording) const {
  const auto step = static_cast<double>(run_->history.recordings[recording].first_step);
  const double x = loss_->axis(QCPAxis::atBottom)->coordToPixel(step);
  return {static_cast<int>(std::clamp(x, -1e5, 1e5)), loss_->top()};
}

std::optional<size_t> RunPlot::mark_at(QPoint point) const {
  for (size_t index = 0; run_ && index < run_->history.recordings.size(); ++index) {
    if ((mark_position(index) - point).manhattanLength() <= 2 * mark_size) return index;
  }
  return std::nullopt;
}

void RunPlot::show_runs(std::shared_ptr<const OpenRun> run,
                        std::vector<std::shared_ptr<const OpenRun>> others) {
  shows_all_ = shows_all_ || run != run_;
  run_ = std::move(run);
  others_ = std::move(others);
  std::erase_if(others_, [&](const auto& other) { return other->folder == run_->folder; });
  refresh();
}

QCPGraph* RunPlot::add_graph(QCPAxisRect* area, const QColor& color, const QString& name) {
  QCPGraph* graph = plot_->addGraph(area->axis(QCPAxis::atBottom), area->axis(QCPAxis::atLeft));
  // QCustomPlot draws a width of exactly 1 as a hairline on a dense screen.
  graph->setPen(QPen(color, devicePixelRatio() > 1 ? 1.1 : 1));
  graph->setName(name);
  if (area == time_) graph->removeFromLegend();
  return graph;
}

void RunPlot::fill_graphs() {
  const Colors colors(palette());
  const QCPRange range = loss_->axis(QCPAxis::atBottom)->range();
  std::vector<double> times;
  const auto add_curves = [&](const OpenRun& run, const QColor& color) {
    const QString name = others_.empty() ? "training" : to_qt(run.folder.filename().string());
    QCPGraph* loss = add_graph(loss_, color, name);
    QCPGraph* time = add_graph(time_, color, name);
    std::vector<CurvePoint> points =
        curve_of(run.history.steps, range.lower, range.upper, most_points);
    for (const CurvePoint& point : points) {
      loss->addData(point.step(), std::isfinite(point.loss) ? point.loss : qQNaN());
      time->addData(point.step(), point.ms);
      if (point.first_step > 1 && point.mode != run::StepMode::capture) times.push_back(point.ms);
    }
    return points;
  };
  plot_->clearGraphs();
  points_ = add_curves(*run_, colors.accent);
  for (size_t index = 0; index < others_.size(); ++index)
    add_curves(*others_[index], colors.series(index + 1));

  QCPGraph* validation = add_graph(loss_, colors.text, "validation");
  validation->setLineStyle(QCPGraph::lsNone);
  validation->setScatterStyle(
      QCPScatterStyle(QCPScatterStyle::ssCircle, colors.text, colors.background, 7));
  for (const run::EvalEvent& event : run_->history.evaluations) {
    const auto loss = event.metrics.find("loss");
    if (loss != event.metrics.end() && range.contains(static_cast<double>(event.step))) {
      validation->addData(static_cast<double>(event.step), loss->second);
    }
  }
  if (validation->dataCount() == 0) plot_->removeGraph(validation);
  add_precision_graphs();
  QCPAxis* losses = loss_->axis(QCPAxis::atLeft);
  losses->rescale();
  losses->scaleRange(1.1);
  // A few slow steps, such as the first, must not flatten the rest.
  std::ranges::sort(times);
  time_->axis(QCPAxis::atLeft)
      ->setRange(0, times.empty() ? 1 : 1.35 * times[times.size() - 1 - times.size() / 50]);
}

void RunPlot::add_precision_graphs() {
  const Colors colors(palette());
  const bool detects = run_->history.start && !run_->history.start->classes.empty();
  QCPAxis* axis = loss_->axis(QCPAxis::atRight);
  axis->setVisible(detects);
  axis->setLabel("mAP");
  axis->setRange(0, 1.05);
  if (!detects) return add_extra_graphs();
  for (const auto& [key, name, color] :
       {std::tuple("map50", "mAP50", colors.capture), {"map50_95", "mAP50-95", colors.text}}) {
    QCPGraph* graph = add_graph(loss_, color, name);
    graph->setValueAxis(axis);
    graph->setScatterStyle(QCPScatterStyle(QCPScatterStyle::ssDisc, 5));
    for (const run::EvalEvent& event : run_->history.evaluations) {
      if (event.metrics.contains(key))
        graph->addData(static_cast<double>(event.step), event.metrics.at(key));
    }
  }
}

/// What an exported model's validation measures beside the loss.
void RunPlot::add_extra_graphs() {
  constexpr size_t most_graphs = 6;
  if (!run_->history.start || !run::is_exported(run_->history.start->model)) return;
  QCPAxis* axis = loss_->axis(QCPAxis::atRight);
  std::map<std::string, QCPGraph*> graphs;
  for (const run::EvalEvent& event : run_->history.evaluations) {
    for (const auto& [name, value] : event.metrics) {
      if (name == "loss" || (graphs.size() == most_graphs && !graphs.contains(name))) continue;
      QCPGraph*& graph = graphs[name];
      if (!graph) {
        graph = add_graph(loss_, Colors(palette()).series(others_.size() + graphs.size()),
                          to_qt(name).left(40));
        graph->setValueAxis(axis);
        graph->setScatterStyle(QCPScatterStyle(QCPScatterStyle::ssDisc, 5));
      }
      graph->addData(static_cast<double>(event.step), std::isfinite(value) ? value : qQNaN());
    }
  }
  if (graphs.empty()) return;
  axis->setVisible(true);
  axis->setLabel(graphs.size() == 1 ? to_qt(graphs.begin()->first).left(40) : "other metrics");
  axis->rescale();
  axis->scaleRange(1.1);
}

void RunPlot::refresh() {
  if (!run_) return;
  const QScopedValueRollback refreshing(is_refreshing_, true);
  QCPAxis* steps = loss_->axis(QCPAxis::atBottom);
  if (shows_all_) {
    int64_t last = std::max<int64_t>(run_->history.step(), 10);
    for (const auto& other : others_) last = std::max(last, other->history.step());
    steps->setRange(0, 1.01 * static_cast<double>(last));
  }
  time_->axis(QCPAxis::atBottom)->setRange(steps->range());
  fill_graphs();
  const int legend_height = plot_->legend->minimumOuterSizeHint().height();
  plot_->legend->layout()->setMinimumSize(0, legend_height);
  plot_->legend->layout()->setMaximumSize(QWIDGETSIZE_MAX, legend_height);
  plot_->replot(QCustomPlot::rpQueuedReplot);
}

}  // namespace reprise::ui
