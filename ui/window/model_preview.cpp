#include "window/model_preview.h"

#include <QGridLayout>
#include <QLabel>

#include <ranges>

#include "base/text.h"
#include "common/colors.h"
#include "common/text.h"

namespace reprise::ui {
namespace {

constexpr size_t most_inputs_shown = 24;

QLabel* paragraph(const QString& name) {
  QLabel* label = plain_label();
  label->setObjectName(name);
  label->setWordWrap(true);
  label->setTextInteractionFlags(Qt::TextSelectableByMouse);
  return label;
}

void set_text_color(QLabel& label, const QColor& color) {
  QPalette palette = label.palette();
  palette.setColor(label.foregroundRole(), color);
  label.setPalette(palette);
}

}  // namespace

ModelPreview::ModelPreview(std::shared_ptr<run::Engine> engine)
    : engine_(std::move(engine)),
      title_(paragraph("modelTitle")),
      inputs_(new QGridLayout),
      facts_(paragraph("modelFacts")),
      problem_(paragraph("modelProblem")) {
  setFrameShape(QFrame::StyledPanel);
  setBackgroundRole(QPalette::Base);
  setAutoFillBackground(true);
  inputs_->setHorizontalSpacing(24);
  inputs_->setVerticalSpacing(2);
  inputs_->setColumnStretch(2, 1);
  auto* column = new QVBoxLayout(this);
  column->addWidget(title_);
  column->addLayout(inputs_);
  column->addWidget(facts_);
  column->addWidget(problem_);
  hide();
}

void ModelPreview::show_model(const run::Settings& settings) {
  if (std::exchange(asked_, settings) == settings) return;
  if (!settings.contains("model") || !run::is_exported(settings.at("model"))) {
    hide();
    return reading_.cancel();
  }
  if (isHidden()) {
    show_summary({});
    title_->setText("Reading the model…");
  }
  reading_.start(
      [engine = engine_, settings](const std::stop_token&) {
        return engine->describe_model(
            run::make_config(engine->model_defaults(settings.at("model"), false), settings));
      },
      [this](const run::ModelSummary& model) { show_summary(model); },
      [this](const QString& message) { show_summary({.problem = message.toStdString()}); });
}

void ModelPreview::show_problem(const QString& message) {
  asked_.clear();
  reading_.cancel();
  show_summary({.problem = message.toStdString()});
}

void ModelPreview::show_summary(const run::ModelSummary& model) {
  const QString parameters = to_qt(format_count(model.parameters)) + " parameters to train";
  title_->setText(model.data.empty() ? parameters : parameters + " on " + to_qt(model.data));
  title_->setVisible(model.problem.empty() || !model.inputs.empty());
  show_inputs(model.inputs);
  QStringList facts;
  if (!model.loss.empty()) facts << to_qt("The loss is " + model.loss + ".");
  if (model.fixed.contains("batch")) {
    facts << to_qt("The file fixes the batch size at " + model.fixed.at("batch") +
                   ". To choose another, export with dynamic_shapes.");
  }
  for (const std::string& note : model.notes) facts << to_qt(note);
  facts_->setText(facts.join('\n'));
  facts_->setVisible(!facts.isEmpty());
  problem_->setText(to_qt(model.problem));
  problem_->setVisible(!model.problem.empty());
  set_text_color(*problem_, Colors(palette()).warning);
  show();
  emit described(model);
}

void ModelPreview::show_inputs(const std::vector<run::ModelSummary::Input>& inputs) {
  while (const std::unique_ptr<QLayoutItem> item{inputs_->takeAt(0)}) delete item->widget();
  int row = 0;
  const auto add = [&](int column, const std::string& text, bool is_faint) {
    QLabel* label = plain_label(to_qt(text).left(60));
    inputs_->addWidget(label, row, column);
    if (is_faint) set_text_color(*label, Colors(palette()).faint_text);
    return label;
  };
  for (int column = 0; column < 3 && !inputs.empty(); ++column)
    add(column, std::array{"Input", "Type and shape", "Fed by"}[column], true);
  for (const run::ModelSummary::Input& input : inputs | std::views::take(most_inputs_shown)) {
    ++row;
    add(0, input.name, false);
    add(1, input.type, false);
    add(2, input.source.empty() ? "nothing yet" : input.source, input.source.empty())
        ->setObjectName(to_qt("source " + input.name));
  }
}

}  // namespace reprise::ui
