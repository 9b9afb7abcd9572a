#pragma once

#include <QWidget>

#include "run/engine.h"
#include "window/engine_job.h"

namespace reprise::ui {

class PictureGrid;

/// A dataset's counts, classes, problems and some images with their boxes. Hidden without one.
class DatasetPreview : public QWidget {
 public:
  explicit DatasetPreview(std::shared_ptr<run::Engine> engine);
  void show_dataset(const std::string& data);

 private:
  std::shared_ptr<run::Engine> engine_;
  std::string data_;
  QLabel* summary_;
  PictureGrid* samples_;
  EngineJob reading_;
};

}  // namespace reprise::ui
