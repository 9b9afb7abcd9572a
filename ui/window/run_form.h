#pragma once

#include <QWidget>

#include <map>
#include <set>

#include "common/latest_job.h"
#include "run/engine.h"

class QBoxLayout;
class QComboBox;
class QVBoxLayout;
class QLineEdit;

namespace reprise::ui {

class DatasetPreview;
class ModelPreview;

/// A field for each option. An empty field takes the model's default, which it shows faintly.
class RunForm : public QWidget {
  Q_OBJECT

 public:
  explicit RunForm(std::shared_ptr<run::Engine> engine);

  /// Throws InputError.
  run::Settings settings() const;
  void set_settings(const run::Settings& settings);
  /// Paths then stay as typed, for another machine to find.
  void set_remote(bool is_remote);
  /// Asks the engine for its models, which loads it.
  void load_models();

 signals:
  void engine_failed(const QString& message);

 private:
  void add_row(QVBoxLayout& form, const run::Option& option);
  void load_defaults();
  void show_defaults();
  void follow_model();
  void show_rows_for(unsigned models);
  void preview();
  void follow_export(const run::ModelSummary& model);
  void add_browse_button(QBoxLayout& row, QLineEdit* field, const run::Option& option);

  std::shared_ptr<run::Engine> engine_;
  std::map<std::string, QLineEdit*> fields_;
  QComboBox* models_ = nullptr;
  QComboBox* weights_ = nullptr;
  QLineEdit* sizes_;
  DatasetPreview* preview_;
  ModelPreview* model_preview_;
  std::set<QString> detectors_;
  std::map<const run::Option*, QWidget*> rows_;
  run::Settings defaults_;
  run::ModelSummary export_;  ///< Of the last exported model that was shown.
  bool detects_ = false;
  bool is_remote_ = false;
  LatestJob listing_, asking_defaults_;
};

}  // namespace reprise::ui
