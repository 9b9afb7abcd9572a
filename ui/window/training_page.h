#pragma once

#include <QWidget>

#include "run/engine.h"
#include "window/open_run.h"

class QComboBox;
class QLabel;
class QLineEdit;
class QPlainTextEdit;
class QProgressBar;
class QTreeWidget;

namespace reprise::ui {

class PictureGrid;
class RunPlot;
class WeightsButton;

/// A run's figures, curves, captured shapes and sample, and what can be changed mid-run.
class TrainingPage : public QWidget {
  Q_OBJECT

 public:
  explicit TrainingPage(std::shared_ptr<run::Engine> engine);

  RunPlot& plot() { return *plot_; }
  void refresh(const OpenRun& run);

 signals:
  void command(const run::Command& command);

 private:
  QLayout* make_figure_row();
  QWidget* make_export_panel();
  void show_validation(const OpenRun& run);
  void show_figures(const OpenRun& run);
  void show_controls(const OpenRun& run);
  void show_shapes(const run::ShapesEvent& event);
  void send_learning_rate();

  QLabel* description_;
  std::vector<QLabel*> figures_;
  QLabel* rate_caption_ = nullptr;
  QLineEdit* lr_;
  QComboBox* freeze_;
  QProgressBar* progress_;
  RunPlot* plot_;
  QLabel* shapes_caption_;
  QTreeWidget* shapes_;
  QLabel* sample_caption_;
  QPlainTextEdit* sample_;
  PictureGrid* pictures_;
  QLabel* export_message_;
  WeightsButton* export_;
  std::filesystem::path folder_;
  std::vector<std::string> modules_;
};

}  // namespace reprise::ui
