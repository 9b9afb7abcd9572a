#pragma once

#include <QMainWindow>

#include <filesystem>
#include <map>

#include "common/latest_job.h"
#include "run/engine.h"
#include "window/open_run.h"

class QStackedWidget;

namespace reprise::ui {

class NewRunPage;
class OpenTracePage;
class RunList;
class RunPage;
class TracePage;

/// Owns the run that trains, and leads from the list of runs to the pages.
class MainWindow : public QMainWindow {
  Q_OBJECT

 public:
  /// New runs go into `runs_folder` unless the user names another.
  MainWindow(std::shared_ptr<run::Engine> engine, std::filesystem::path runs_folder);

  /// A run folder, a config, a trace or a folder of traces; also as host:path.
  void open(const std::filesystem::path& path);
  /// Stops the run that trains, which saves it, and then closes.
  void stop_and_close();

 protected:
  void closeEvent(QCloseEvent* event) override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;

 private:
  QWidget* make_sidebar();
  void make_menus();
  void show_page(QWidget* page, const std::string& title);
  void show_form();

  std::shared_ptr<OpenRun> run_in(const std::filesystem::path& folder);
  void show_run(const std::filesystem::path& folder);
  void update_overlays();
  void open_remote(const remote::Address& address);
  bool trains_here() const { return live_ && !live_->address; }
  void start(run::Task task, run::Settings settings, const remote::Host& host);
  void resume();
  void clone();
  void download();
  void restart();
  void poll();
  void end_live_run();

  std::shared_ptr<run::Engine> engine_;
  std::filesystem::path runs_folder_;
  std::shared_ptr<OpenRun> live_;
  std::vector<std::shared_ptr<OpenRun>> overlays_;
  bool is_closing_ = false;
  RunList* list_;
  QStackedWidget* pages_;
  NewRunPage* new_run_;
  RunPage* run_page_;
  OpenTracePage* open_trace_;
  TracePage* trace_page_;
  LatestJob asking_, downloading_;
};

}  // namespace reprise::ui
