#include "window/run_form.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include <QSettings>
#include <QTimer>
#include <QToolButton>

#include "base/error.h"
#include "common/text.h"
#include "window/dataset_preview.h"
#include "window/model_preview.h"

namespace reprise::ui {
namespace {

QString sizes_in(const run::Settings& settings, const QString& separator) {
  QStringList sizes;
  for (const auto& [key, value] : settings) {
    if (key.starts_with(run::architecture_prefix))
      sizes << to_qt(key.substr(run::architecture_prefix.size()) + "=" + value);
  }
  return sizes.join(separator);
}

QVBoxLayout* add_section(QVBoxLayout& column, const QString& title) {
  auto* body = new QWidget;
  auto* form = new QVBoxLayout(body);
  form->setContentsMargins(0, 0, 0, 4);
  if (column.count() > 0) {
    auto* header = new QToolButton;
    header->setObjectName("section " + title);
    header->setText(title);
    header->setCheckable(true);
    header->setAutoRaise(true);
    header->setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
    header->setArrowType(Qt::RightArrow);
    QObject::connect(header, &QToolButton::toggled, body, [=](bool open) {
      header->setArrowType(open ? Qt::DownArrow : Qt::RightArrow);
      body->setVisible(open);
      QSettings().setValue("sections/" + title, open);
    });
    column.addWidget(header);
    column.addWidget(body);
    body->hide();
    header->setChecked(QSettings().value("sections/" + title).toBool());
  } else {
    column.addWidget(body);
  }
  return form;
}

/// Returns the whole row, so that it can be hidden.
QWidget* add_labelled(QVBoxLayout& form, const QString& text, QBoxLayout* field) {
  auto* holder = new QWidget;
  field->insertWidget(0, form_label(text));
  field->setContentsMargins(0, 0, 0, 0);
  holder->setLayout(field);
  form.addWidget(holder);
  return holder;
}

}  // namespace

RunForm::RunForm(std::shared_ptr<run::Engine> engine)
    : engine_(std::move(engine)),
      sizes_(new QLineEdit),
      preview_(new DatasetPreview(engine_)),
      model_preview_(new ModelPreview(engine_)) {
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 0, 0, 0);
  column->setSpacing(2);
  QVBoxLayout* form = nullptr;
  std::string_view section;
  for (const run::Option& option : run::options()) {
    if (std::exchange(section, option.section) != option.section)
      form = add_section(*column, to_qt(section));
    add_row(*form, option);
    if (option.key != "data") continue;
    form->addWidget(preview_);
    form->addWidget(model_preview_);
  }
  sizes_->setObjectName("field architecture");
  auto* row = new QHBoxLayout;
  row->addWidget(sizes_);
  add_labelled(*add_section(*column, "Architecture"), "Sizes", row);
  fields_["inputs"]->setPlaceholderText("matched by name; or such as x=pixels, target=digit");
  fields_["out"]->setPlaceholderText("a new folder under runs");
  connect(models_, &QComboBox::currentTextChanged, this, &RunForm::follow_model);
  connect(weights_, &QComboBox::currentTextChanged, this, &RunForm::load_defaults);
  // A dataset is read once the typing rests.
  auto* rest = new QTimer(this);
  rest->setSingleShot(true);
  rest->setInterval(500);
  for (const auto& [key, field] : fields_) {
    connect(field, &QLineEdit::textChanged, rest, qOverload<>(&QTimer::start));
    connect(field, &QLineEdit::textChanged, this, &RunForm::show_defaults);
  }
  connect(rest, &QTimer::timeout, this, &RunForm::preview);
  connect(model_preview_, &ModelPreview::described, this, &RunForm::follow_export);
  follow_model();
}

void RunForm::preview() {
  run::Settings typed;
  run::set(typed, "data",
           detects_ && !is_remote_ ? fields_["data"]->text().left(1000).toStdString() : "");
  preview_->show_dataset(typed["data"]);
  try {
    const bool is_exported = run::is_exported(models_->currentText().trimmed().toStdString());
    model_preview_->show_model(is_exported && !is_remote_ ? settings() : run::Settings());
  } catch (const InputError& error) {
    model_preview_->show_problem(error.what());
  }
}

void RunForm::follow_export(const run::ModelSummary& model) {
  show_rows_for(model.kind);
  export_ = model;
  show_defaults();
}

void RunForm::show_rows_for(unsigned models) {
  for (const auto& [option, row] : rows_) row->setVisible((option->models & models) != 0);
}

void RunForm::follow_model() {
  const bool detects = detectors_.contains(models_->currentText());
  const QString published = to_qt(run::published_weights);
  // Most users fine-tune, so that is what choosing a detector offers.
  if (std::exchange(detects_, detects) != detects && models_->hasFocus()) {
    if (weights_->currentText() == (detects ? "" : published))
      weights_->setEditText(detects ? published : "");
  }
  const bool is_exported = run::is_exported(models_->currentText().trimmed().toStdString());
  const unsigned family = detects ? run::Option::detectors : run::Option::text;
  show_rows_for(is_exported ? export_.kind : family);
  fields_["weights"]->setPlaceholderText(is_exported ? "none: start from those in the file"
                                                     : "none: start from scratch");
  fields_["data"]->setPlaceholderText(
      is_exported ? "a safetensors file, a folder of images by class, or text or tokens"
      : detects   ? "the folder or zip of a YOLO, COCO or VOC dataset, or builtin:shapes"
                  : "a text file, a file of tokens, or builtin:stories");
  load_defaults();
}

void RunForm::add_row(QVBoxLayout& form, const run::Option& option) {
  std::vector<std::string> choices = option.choices;
  if (std::holds_alternative<bool run::RunConfig::*>(option.field)) choices = {"false", "true"};
  if (option.key == "weights") choices = {std::string(run::published_weights), ""};
  auto* row = new QHBoxLayout;
  QLineEdit* field = nullptr;
  if (choices.empty() && option.key != "model") {
    row->addWidget(field = new QLineEdit);
  } else {
    auto* box = new QComboBox;
    box->setEditable(true);
    box->setInsertPolicy(QComboBox::NoInsert);
    for (const std::string& choice : choices) box->addItem(to_qt(choice));
    box->setCurrentIndex(-1);
    if (option.key == "model") models_ = box;
    if (option.key == "weights") weights_ = box;
    field = box->lineEdit();
    row->addWidget(box, 1);
  }
  field->setObjectName("field " + to_qt(option.key));
  field->setToolTip(plain_tooltip(to_qt(option.help)));
  fields_[std::string(option.key)] = field;
  add_browse_button(*row, field, option);
  rows_[&option] = add_labelled(form, to_qt(option.label), row);
}

void RunForm::add_browse_button(QBoxLayout& row, QLineEdit* field, const run::Option& option) {
  using Path = run::Option::Path;
  for (const Path kind : {Path::file, Path::folder}) {
    if (option.path != kind && option.path != Path::either) continue;
    auto* browse = new QPushButton(option.key == "model" ? "Your .pt2 file…"
                                   : kind == Path::file  ? "File…"
                                                         : "Folder…");
    connect(browse, &QPushButton::clicked, this, [this, field, kind, title = to_qt(option.label)] {
      const QString filter = field == fields_["model"] ? "Exported PyTorch models (*.pt2)" : "";
      const QString path = kind == Path::file
                               ? QFileDialog::getOpenFileName(this, title, {}, filter)
                               : QFileDialog::getExistingDirectory(this, title);
      if (!path.isEmpty()) field->setText(path);
    });
    row.addWidget(browse);
  }
}

void RunForm::load_models() {
  if (models_->count() > 0 || listing_.running()) return;
  listing_.start([engine = engine_](const std::stop_token&) { return engine->models(); },
                 [this](const std::vector<run::ModelInfo>& models) {
                   const QString typed = models_->currentText();
                   for (const run::ModelInfo& model : models) {
                     if (model.detects) detectors_.insert(to_qt(model.name));
                     models_->addItem(to_qt(model.name));
                   }
                   models_->setCurrentText(typed.isEmpty() ? models_->itemText(0) : typed);
                   follow_model();
                 },
                 [this](const QString& message) { emit engine_failed(message); });
}

void RunForm::load_defaults() {
  run::Settings typed;
  run::set(typed, "model", models_->currentText().left(1000).toStdString());
  if (models_->findText(models_->currentText()) < 0 && !run::is_exported(typed["model"])) return;
  asking_defaults_.start(
      [engine = engine_, model = typed["model"],
       tunes = !weights_->currentText().isEmpty()](const std::stop_token&) {
        return run::to_settings(run::make_config(engine->model_defaults(model, tunes), {}));
      },
      [this](const run::Settings& defaults) {
        defaults_ = defaults;
        show_defaults();
      });
}

void RunForm::show_defaults() {
  // A length in steps replaces the default in epochs, and the other way round.
  run::Settings numbers;
  for (const auto& [key, field] : fields_) {
    if (field->text().toDouble() > 0) numbers[key] = "1";
  }
  const run::Settings in_force = run::overlay(defaults_, numbers);
  for (const auto& [key, value] : defaults_) {
    if (value.empty() || !fields_.contains(key)) continue;
    const bool is_fixed = run::is_exported(defaults_.at("model")) && export_.fixed.contains(key);
    fields_[key]->setPlaceholderText(to_qt(is_fixed ? export_.fixed.at(key) + ", fixed by the file"
                                           : in_force.contains(key) ? value
                                                                    : "not used"));
  }
  sizes_->setPlaceholderText("such as hidden_size=512, num_hidden_layers=8");
  sizes_->setToolTip(plain_tooltip(sizes_in(defaults_, "\n")));
}

void RunForm::set_remote(bool is_remote) {
  if (std::exchange(is_remote_, is_remote) != is_remote) preview();
}

run::Settings RunForm::settings() const {
  run::Settings settings;
  for (const auto& [key, field] : fields_) {
    const std::string typed = field->text().trimmed().toStdString();
    if (typed.empty()) continue;
    run::set(settings, key, typed);
    if (is_remote_) settings[key] = typed;
  }
  run::set_sizes(settings, sizes_->text().toStdString());
  return settings;
}

void RunForm::set_settings(const run::Settings& settings) {
  for (const auto& [key, field] : fields_) {
    if (settings.contains(key) || key != "model")
      field->setText(settings.contains(key) ? to_qt(settings.at(key)) : "");
  }
  sizes_->setText(sizes_in(settings, ", "));
}

}  // namespace reprise::ui
