#include "window/training_page.h"

#include <fmt/format.h>

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QSplitter>
#include <QToolTip>

#include "base/error.h"
#include "base/text.h"
#include "common/kept_sizes.h"
#include "common/table.h"
#include "common/text.h"
#include "run/options.h"
#include "run/report.h"
#include "window/picture_grid.h"
#include "window/run_plot.h"
#include "window/weights_button.h"

namespace reprise::ui {
namespace {

QWidget* captioned(QLabel* caption, QWidget* content) {
  auto* box = new QWidget;
  auto* column = new QVBoxLayout(box);
  column->setContentsMargins(0, 0, 0, 0);
  column->setSpacing(2);
  caption->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  caption->setForegroundRole(QPalette::PlaceholderText);
  column->addWidget(caption);
  column->addWidget(content, 1);
  return box;
}

void show_unless_typed_over(QLineEdit& field, const std::string& text) {
  if (!(field.hasFocus() && field.isModified()) && field.text() != to_qt(text))
    field.setText(to_qt(text));
}

}  // namespace

TrainingPage::TrainingPage(std::shared_ptr<run::Engine> engine)
    : description_(plain_label()),
      lr_(new QLineEdit),
      freeze_(new QComboBox),
      progress_(new QProgressBar),
      plot_(new RunPlot),
      shapes_caption_(plain_label()),
      shapes_(make_table("shapes", {"", "", "", "", "", "", ""}, 1)),
      sample_caption_(plain_label()),
      sample_(new QPlainTextEdit),
      pictures_(new PictureGrid("predictions", 160)),
      export_message_(plain_label()),
      export_(new WeightsButton("Export weights…", std::move(engine), export_message_)) {
  description_->setObjectName("description");
  description_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  progress_->setTextVisible(false);
  progress_->setFixedHeight(5);
  progress_->setMaximum(1000);
  sample_->setObjectName("sample");
  sample_->setReadOnly(true);
  sample_->setPlaceholderText("Text from the model appears here at each validation.");

  auto* below = new QSplitter;
  below->addWidget(captioned(shapes_caption_, shapes_));
  QWidget* results = captioned(sample_caption_, sample_);
  for (QWidget* other : std::initializer_list<QWidget*>{pictures_, make_export_panel()}) {
    static_cast<QBoxLayout*>(results->layout())->addWidget(other, 1);
    other->hide();
  }
  below->addWidget(results);
  below->setSizes({1000, 1200});
  keep_sizes(*below, "shapes");
  auto* splitter = new QSplitter(Qt::Vertical);
  splitter->addWidget(plot_);
  splitter->addWidget(below);
  splitter->setSizes({2200, 1000});
  keep_sizes(*splitter, "curves");
  auto* column = new QVBoxLayout(this);
  column->addWidget(description_);
  column->addLayout(make_figure_row());
  column->addWidget(progress_);
  column->addWidget(splitter, 1);
}

QWidget* TrainingPage::make_export_panel() {
  export_message_->setObjectName("exportMessage");
  export_message_->setWordWrap(true);
  export_message_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  export_message_->setAlignment(Qt::AlignTop);
  export_message_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  auto* panel = new QFrame;
  panel->setFrameShape(QFrame::StyledPanel);
  auto* column = new QVBoxLayout(panel);
  column->addWidget(export_, 0, Qt::AlignLeft);
  column->addWidget(export_message_, 1);
  return panel;
}

QLayout* TrainingPage::make_figure_row() {
  auto* row = new QHBoxLayout;
  row->setSpacing(16);
  for (const auto& [caption, share] : {std::pair("Step", 6),
                                       {"Loss", 3},
                                       {"Step time", 3},
                                       {"Rate", 4},
                                       {"Memory", 3},
                                       {"Time left", 3}}) {
    QLabel* figure = plain_label();
    figure->setObjectName(caption);
    QFont large = figure->font();
    large.setPointSizeF(large.pointSizeF() * 1.4);
    figure->setFont(large);
    // Fixed shares, so that changing digits do not shift the row.
    figure->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    QLabel* label = plain_label(caption);
    if (figures_.size() == 3) rate_caption_ = label;
    row->addWidget(captioned(label, figure), share);
    figures_.push_back(figure);
  }
  lr_->setObjectName("lr");
  lr_->setFixedWidth(90);
  lr_->setToolTip("The peak of the schedule. Enter applies it.");
  connect(lr_, &QLineEdit::returnPressed, this, &TrainingPage::send_learning_rate);
  row->addWidget(captioned(plain_label("Learning rate"), lr_));
  freeze_->setObjectName("freeze");
  freeze_->setEditable(true);
  freeze_->setInsertPolicy(QComboBox::NoInsert);
  freeze_->setFixedWidth(170);
  freeze_->lineEdit()->setPlaceholderText("nothing");
  freeze_->setToolTip("Modules that are not trained, separated by commas. Enter applies it.");
  const auto send_frozen = [this] {
    emit command(run::SetFrozen{freeze_->currentText().toStdString()});
    freeze_->lineEdit()->setModified(false);
  };
  connect(freeze_->lineEdit(), &QLineEdit::returnPressed, this, send_frozen);
  connect(freeze_, &QComboBox::activated, this, send_frozen);
  row->addWidget(captioned(plain_label("Frozen"), freeze_));
  return row;
}

void TrainingPage::send_learning_rate() {
  try {
    emit command(
        run::SetLearningRate{run::make_config({}, {{"lr", lr_->text().toStdString()}}).lr});
    lr_->setModified(false);
  } catch (const InputError& error) {
    QToolTip::showText(lr_->mapToGlobal(lr_->rect().bottomLeft()), plain_tooltip(error.what()),
                       lr_);
  }
}

void TrainingPage::refresh(const OpenRun& run) {
  pictures_->set_link(run.address ? run.link : nullptr);
  const run::History& history = run.history;
  const auto& start = history.start;
  description_->setText(
      !start ? ""
             : to_qt(fmt::format("{} · {} parameters · {} · {} · {}",
                                 std::filesystem::path(start->model).filename().string(),
                                 format_count(start->parameters), start->precision, start->device,
                                 start->data)));
  progress_->setValue(
      start && start->steps > 0 ? static_cast<int>(1000.0 * history.step() / start->steps) : 0);
  show_figures(run);
  show_controls(run);
  show_shapes(history.shapes);
  show_validation(run);
}

void TrainingPage::show_validation(const OpenRun& run) {
  const run::History& history = run.history;
  const auto& start = history.start;
  const run::EvalEvent latest =
      history.evaluations.empty() ? run::EvalEvent{} : history.evaluations.back();
  const bool detects = start && !start->classes.empty();
  const bool is_exported = start && run::is_exported(start->model);
  export_->parentWidget()->setVisible(is_exported);
  export_->refresh(run);
  if (std::exchange(folder_, run.folder) != run.folder) {
    export_message_->setText(
        run.address ? "Download the run, and export the weights of that copy."
                    : "Writes the weights that validated best, for your module's load_state_dict.");
  }
  sample_->setVisible(!detects && !is_exported);
  pictures_->setVisible(detects);
  const std::string caption =
      latest.step == 0 ? "No validation yet"
                       : fmt::format("Validation at step {} · {}", format_count(latest.step),
                                     run::describe(latest.metrics));
  if (sample_caption_->text() != to_qt(caption)) {
    sample_->setPlainText(to_qt(latest.sample));
    pictures_->show_pictures(latest.pictures,
                             detects ? start->classes : std::vector<std::string>());
  }
  sample_caption_->setText(to_qt(caption));
}

void TrainingPage::show_figures(const OpenRun& run) {
  const run::History& history = run.history;
  std::vector<std::string> texts(figures_.size(), "–");
  if (history.start) {
    texts[0] =
        fmt::format("{} / {}", format_count(history.step()), format_count(history.start->steps));
    rate_caption_->setText(to_qt(history.start->unit + "/s"));
  }
  if (!history.steps.empty()) {
    texts[1] = fmt::format("{:.4f}", history.steps.back().loss);
    texts[2] = format_nanoseconds(std::llround(history.recent_ms() * 1e6));
    texts[3] = format_count(std::llround(history.items_per_second()));
    if (run.live()) texts[5] = format_clock(history.seconds_left());
  }
  if (history.shapes.memory_bytes > 0) texts[4] = format_bytes(history.shapes.memory_bytes);
  for (size_t index = 0; index < texts.size(); ++index)
    figures_[index]->setText(to_qt(texts[index]));
}

void TrainingPage::show_controls(const OpenRun& run) {
  const run::History& history = run.history;
  lr_->setEnabled(run.live());
  freeze_->setEnabled(run.live());
  if (history.start && history.start->modules != modules_) {
    modules_ = history.start->modules;
    freeze_->clear();
    freeze_->addItem("");
    for (const std::string& module : modules_) freeze_->addItem(to_qt(module));
  }
  show_unless_typed_over(*lr_, history.start ? fmt::to_string(history.control.lr) : "");
  show_unless_typed_over(*freeze_->lineEdit(), history.control.freeze);
}

void TrainingPage::show_shapes(const run::ShapesEvent& event) {
  std::vector<std::vector<std::string>> rows = {
      {"Function", "Inputs", "State", "Nodes", "Replays", "Eager", "Memory"}};
  for (const run::Shape& shape : event.shapes) {
    const bool captured = shape.state == run::ShapeState::captured;
    rows.push_back({shape.function,
                    shape.reason.empty() ? shape.inputs : shape.reason + ", for " + shape.inputs,
                    to_string(shape.state), captured ? format_count(shape.nodes) : "",
                    format_count(shape.replays), format_count(shape.eager_calls),
                    captured ? format_bytes(shape.bytes) : ""});
  }
  shapes_caption_->setText(event.shapes.empty() ? "No captured shapes yet" : "Captured shapes");
  fill_table(*shapes_, rows, "<<<>>>>");
}

}  // namespace reprise::ui
