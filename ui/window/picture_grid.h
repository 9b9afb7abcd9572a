#pragma once

#include <QListView>

#include "run/run_link.h"

namespace reprise::ui {

/// Images with their boxes: the labelled ones dashed where found ones are drawn too. Images are
/// read in the background as they come into view.
class PictureGrid : public QListView {
 public:
  /// `side` is the width of a cell.
  PictureGrid(const QString& name, int side);

  void show_pictures(std::vector<run::Picture> pictures, std::vector<std::string> classes);
  /// The pictures' files are then fetched through it.
  void set_link(std::shared_ptr<run::RunLink> link);
  void set_confidence(double least);

 private:
  class Pictures;
  class Painter;

  Pictures* pictures_;
};

}  // namespace reprise::ui
