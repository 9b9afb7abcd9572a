#pragma once

#include <QWidget>

#include <map>

#include "common/latest_job.h"
#include "run/engine.h"

class QComboBox;
class QFormLayout;
class QLineEdit;

namespace reprise::ui {

/// A field for each option. An empty field takes the model's default, which it shows faintly.
class RunForm : public QWidget {
  Q_OBJECT

 public:
  explicit RunForm(std::shared_ptr<run::Engine> engine);

  /// Throws InputError.
  run::Settings settings() const;
  void set_settings(const run::Settings& settings);
  /// Asks the engine for its models, which loads it.
  void load_models();

 signals:
  void engine_failed(const QString& message);

 private:
  void add_row(QFormLayout& form, const run::Option& option);
  void load_defaults();

  std::shared_ptr<run::Engine> engine_;
  std::map<std::string, QLineEdit*> fields_;
  QComboBox* models_ = nullptr;
  QLineEdit* sizes_;
  LatestJob listing_, asking_defaults_;
};

}  // namespace reprise::ui
