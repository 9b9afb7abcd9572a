#pragma once

#include <QWidget>

#include <filesystem>

class QListWidget;
class QMenu;

namespace reprise::ui {

/// Offers a file, a folder and the recent traces, and shows how to record one.
class OpenTracePage : public QWidget {
  Q_OBJECT

 public:
  OpenTracePage();

  void choose_file();
  void choose_folder();
  void remember(const std::filesystem::path& trace);
  QMenu* recent_menu() const { return menu_; }

 signals:
  void chosen(const std::filesystem::path& path);

 private:
  void show_recent();

  QListWidget* recent_;
  QMenu* menu_;
};

}  // namespace reprise::ui
