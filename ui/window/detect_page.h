#pragma once

#include <QWidget>

#include "run/engine.h"
#include "window/engine_job.h"
#include "window/open_run.h"

class QComboBox;
class QPushButton;
class QSlider;
class QTreeWidget;

namespace reprise::ui {

class PictureGrid;
class WeightsButton;

/// Evaluates, tries and exports a run's best detector.
class DetectPage : public QWidget {
 public:
  explicit DetectPage(std::shared_ptr<run::Engine> engine);
  void refresh(const OpenRun& run);

 private:
  QLayout* make_buttons();
  void detect(run::DetectRequest request);
  void predict(const QString& images);
  void save_predictions();

  std::shared_ptr<run::Engine> engine_;
  std::string folder_;
  std::string images_;
  QWidget* controls_;
  QComboBox* split_;
  QPushButton* save_ = nullptr;
  WeightsButton* export_ = nullptr;
  QSlider* confidence_;
  QLabel* message_;
  QTreeWidget* classes_;
  PictureGrid* pictures_;
  EngineJob job_;
};

}  // namespace reprise::ui
