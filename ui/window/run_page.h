#pragma once

#include <QWidget>

#include "run/engine.h"
#include "window/open_run.h"

class QAbstractButton;
class QLabel;
class QMenu;
class QPushButton;
class QTabWidget;

namespace reprise::ui {

class Banner;
class CheckPage;
class ComparePage;
class DetectPage;
class TimelinePage;
class TrainingPage;

/// One run: its controls, its status and its tabs.
class RunPage : public QWidget {
  Q_OBJECT

 public:
  explicit RunPage(std::shared_ptr<run::Engine> engine);

  const std::shared_ptr<OpenRun>& run() const { return run_; }
  void show_run(std::shared_ptr<OpenRun> run);
  void set_overlays(std::vector<std::shared_ptr<const OpenRun>> overlays);
  void refresh();
  void focus_switch();
  /// Adds the controls, with their keys.
  void fill_menu(QMenu& menu);

 signals:
  void resume_wanted();
  void clone_wanted();
  void download_wanted();
  void restart_wanted();

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  /// A button whose answer takes a while, and the tab that shows it.
  struct Request {
    QPushButton* button = nullptr;
    QWidget* tab = nullptr;
    std::optional<size_t> answers_before;
  };

  QLayout* make_controls();
  void send(const run::Command& command);
  void send_switch();
  void refresh_controls();
  void refresh_menu();
  void refresh_status();
  void show_answers();
  size_t answer_count(const Request& request) const;

  std::shared_ptr<OpenRun> run_;
  std::vector<std::shared_ptr<const OpenRun>> overlays_;
  QPushButton *start_ = nullptr, *pause_ = nullptr, *stop_ = nullptr, *clone_ = nullptr;
  QPushButton* download_ = nullptr;
  QAbstractButton* switch_;
  QLabel *light_, *status_;
  Banner *explanation_, *notice_;
  QTabWidget* tabs_;
  TrainingPage* training_;
  TimelinePage* timeline_;
  ComparePage* compare_;
  CheckPage* check_;
  DetectPage* detect_;
  std::array<Request, 3> requests_;
  /// Each can be chosen while its button can be pressed.
  std::map<QAction*, QAbstractButton*> menu_entries_;
  run::Tier tier_when_on_ = run::Tier::step;
  size_t graph_changes_seen_ = 0;
  size_t notices_seen_ = 0;
  bool is_stopping_ = false;
};

}  // namespace reprise::ui
