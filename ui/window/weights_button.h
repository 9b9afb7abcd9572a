#pragma once

#include <QPushButton>

#include "run/engine.h"
#include "window/engine_job.h"
#include "window/open_run.h"

namespace reprise::ui {

/// Exports a run's best weights: a detector's for LibreYOLO, a .pt2 model's as its state dict.
class WeightsButton : public QPushButton {
 public:
  /// `message` tells how it went.
  WeightsButton(const QString& text, std::shared_ptr<run::Engine> engine, QLabel* message);
  void refresh(const OpenRun& run);

 private:
  void export_to(const std::string& file);

  std::shared_ptr<run::Engine> engine_;
  QLabel* message_;
  std::string folder_;
  bool is_state_dict_ = false;
  EngineJob job_;
};

}  // namespace reprise::ui
