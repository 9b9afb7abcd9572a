#pragma once

#include <QFrame>

#include "common/latest_job.h"
#include "run/engine.h"

class QGridLayout;
class QLabel;

namespace reprise::ui {

/// An exported model's inputs, what feeds each, and its loss. Hidden without one.
class ModelPreview : public QFrame {
  Q_OBJECT

 public:
  explicit ModelPreview(std::shared_ptr<run::Engine> engine);

  /// Shows nothing unless the settings name a .pt2 file.
  void show_model(const run::Settings& settings);
  void show_problem(const QString& message);

 signals:
  void described(const run::ModelSummary& model);

 private:
  void show_summary(const run::ModelSummary& model);
  void show_inputs(const std::vector<run::ModelSummary::Input>& inputs);

  std::shared_ptr<run::Engine> engine_;
  run::Settings asked_;
  QLabel* title_;
  QGridLayout* inputs_;
  QLabel* facts_;
  QLabel* problem_;
  LatestJob reading_;
};

}  // namespace reprise::ui
