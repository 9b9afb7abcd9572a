#include "window/run_page.h"

#include <QBoxLayout>
#include <QLabel>
#include <QMenu>
#include <QPushButton>
#include <QShortcut>
#include <QTabWidget>

#include "base/error.h"
#include "common/colors.h"
#include "common/dialogs.h"
#include "common/text.h"
#include "window/banner.h"
#include "window/compare_page.h"
#include "window/detect_page.h"
#include "window/graph_switch.h"
#include "window/run_plot.h"
#include "window/run_status.h"
#include "window/timeline_page.h"
#include "window/training_page.h"

namespace reprise::ui {

RunPage::RunPage(std::shared_ptr<run::Engine> engine)
    : switch_(new GraphSwitch),
      light_(plain_label("●")),
      status_(plain_label()),
      explanation_(new Banner("explanation")),
      notice_(new Banner("notice")),
      tabs_(new QTabWidget),
      training_(new TrainingPage(engine)),
      timeline_(new TimelinePage),
      compare_(new ComparePage),
      check_(new CheckPage),
      detect_(new DetectPage(std::move(engine))) {
  tabs_->setObjectName("tabs");
  tabs_->addTab(training_, "Training");
  tabs_->addTab(timeline_, "Timeline");
  tabs_->addTab(compare_, "Compare");
  tabs_->addTab(check_, "Check");
  tabs_->addTab(detect_, "Detect");
  for (int tab = 0; tab < tabs_->count(); ++tab) {
    const QKeySequence keys(QString("Ctrl+%1").arg(tab + 1));
    tabs_->setTabToolTip(tab, keys.toString());
    new QShortcut(keys, this, this, [this, tab] {
      if (tabs_->isTabVisible(tab)) tabs_->setCurrentIndex(tab);
    });
  }
  auto* column = new QVBoxLayout(this);
  column->addLayout(make_controls());
  column->addWidget(explanation_);
  column->addWidget(notice_);
  column->addWidget(tabs_, 1);
  connect(training_, &TrainingPage::command, this, &RunPage::send);
  connect(&training_->plot(), &RunPlot::recording_clicked, this, [this](size_t index) {
    timeline_->open_recording(index);
    tabs_->setCurrentWidget(timeline_);
  });
}

QLayout* RunPage::make_controls() {
  auto* row = new QHBoxLayout;
  const auto add_button = [&](const QString& text, const char* tip,
                              const std::function<void()>& clicked) {
    auto* button = new QPushButton(text);
    button->setObjectName(text.toLower());
    button->setToolTip(tip);
    connect(button, &QPushButton::clicked, this, clicked);
    row->addWidget(button);
    return button;
  };
  start_ =
      add_button("Resume", "Continues from the last checkpoint", [this] { emit resume_wanted(); });
  clone_ = add_button("Clone", "Sets up a new run with this run's settings",
                      [this] { emit clone_wanted(); });
  pause_ = add_button("Pause", "Holds the run between two steps", [this] {
    send(run_->history.control.paused ? run::Command(run::Resume{}) : run::Pause{});
  });
  stop_ = add_button("Stop", "Saves a checkpoint and ends the run", [this] {
    is_stopping_ = true;
    send(run::Stop{});
  });
  download_ = add_button("Download", "Copies the run, with its weights, to this machine",
                         [this] { emit download_wanted(); });
  row->addSpacing(18);
  switch_->setObjectName("graphSwitch");
  connect(switch_, &QAbstractButton::clicked, this, &RunPage::send_switch);
  row->addWidget(switch_);
  row->addSpacing(18);
  const auto add_request = [&](size_t index, const char* text, const char* tip, QWidget* tab,
                               const run::Command& command) {
    requests_[index].tab = tab;
    requests_[index].button = add_button(text, tip, [this, index, command] {
      // A disabled button would lose the focus.
      if (requests_[index].answers_before) return;
      requests_[index].answers_before = answer_count(requests_[index]);
      send(command);
    });
  };
  add_request(0, "Record", "Records the kernels of the next three steps", timeline_, run::Record{});
  add_request(1, "Compare", "Runs the same steps eagerly and replayed, then goes on unchanged",
              compare_, run::Compare{});
  add_request(2, "Check", "Lists what would block capture", check_, run::Check{});
  row->addSpacing(18);
  status_->setObjectName("status");
  status_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  row->addWidget(light_);
  row->addWidget(status_, 1);
  return row;
}

void RunPage::send(const run::Command& command) {
  try {
    run_->link->send(command);
  } catch (const InputError& error) {
    show_warning(this, error.what());
  }
  refresh();
}

void RunPage::send_switch() {
  send(run::SetGraphMode{switch_->isChecked() ? tier_when_on_ : run::Tier::off});
}

void RunPage::focus_switch() { switch_->setFocus(); }

void RunPage::fill_menu(QMenu& menu) {
  const auto add = [&](const char* text, const QString& keys, QAbstractButton* button) {
    menu_entries_[menu.addAction(text, QKeySequence(keys), button, &QAbstractButton::click)] =
        button;
    if (!keys.isEmpty()) button->setToolTip(button->toolTip() + " (" + keys + ")");
  };
  add("&Pause or go on", "Ctrl+P", pause_);
  add("S&top", "Ctrl+.", stop_);
  menu_entries_[menu.addAction("&Save a checkpoint", QKeySequence::Save, this,
                               [this] { send(run::Save{}); })] = stop_;
  add("Res&ume", "", start_);
  add("C&lone", "", clone_);
  menu.addSeparator();
  add("Flip the &graph switch", "Ctrl+G", switch_);
  QAction* network = menu.addAction("Capture the &network only", this, [this](bool only) {
    tier_when_on_ = only ? run::Tier::network : run::Tier::step;
    if (switch_->isChecked()) send_switch();
  });
  network->setCheckable(true);
  menu_entries_[network] = switch_;
  connect(&menu, &QMenu::aboutToShow, this,
          [this, network] { network->setChecked(tier_when_on_ == run::Tier::network); });
  menu.addSeparator();
  add("&Record", "Ctrl+R", requests_[0].button);
  add("Co&mpare", "Ctrl+M", requests_[1].button);
  add("Check for &blockers", "Ctrl+B", requests_[2].button);
  refresh_menu();
}

void RunPage::show_run(std::shared_ptr<OpenRun> run) {
  if (run == run_) return;
  run_ = std::move(run);
  for (Request& request : requests_) request.answers_before.reset();
  graph_changes_seen_ = notices_seen_ = 0;
  is_stopping_ = false;
  notice_->tell({});
  tabs_->setCurrentWidget(training_);
  training_->plot().show_runs(run_, overlays_);
  refresh();
}

void RunPage::set_overlays(std::vector<std::shared_ptr<const OpenRun>> overlays) {
  overlays_ = std::move(overlays);
  if (run_) training_->plot().show_runs(run_, overlays_);
}

void RunPage::refresh() {
  if (!run_) return;
  training_->refresh(*run_);
  training_->plot().refresh();
  timeline_->refresh(run_);
  compare_->refresh(run_);
  check_->refresh(*run_);
  detect_->refresh(*run_);
  tabs_->setTabVisible(tabs_->indexOf(detect_), !run_->address && run_->history.start &&
                                                    !run_->history.start->classes.empty());
  show_answers();
  refresh_controls();
  refresh_status();
}

size_t RunPage::answer_count(const Request& request) const {
  const run::History& history = run_->history;
  if (request.tab == timeline_) return history.recordings.size();
  return request.tab == compare_ ? history.comparisons.size() : history.checks.size();
}

void RunPage::show_answers() {
  const std::vector<run::NoticeEvent>& notices = run_->history.notices;
  const size_t seen = std::exchange(notices_seen_, notices.size());
  const bool has_notice = seen < notices.size();
  if (has_notice) {
    QStringList lines;
    for (const run::NoticeEvent& notice :
         std::span(notices).last(std::min<size_t>(notices.size() - seen, 4))) {
      lines << (notice.step == 0 ? "" : QString("Step %1: ").arg(notice.step)) +
                   to_qt(notice.message);
    }
    notice_->tell(lines.join('\n'), Colors(palette()).capture, "Dismiss",
                  [this] { notice_->tell({}); });
  }
  for (Request& request : requests_) {
    if (!request.answers_before) continue;
    const bool is_answered = answer_count(request) > *request.answers_before;
    if (is_answered && request.tab == timeline_)
      timeline_->open_recording(answer_count(request) - 1);
    if (is_answered) tabs_->setCurrentWidget(request.tab);
    if (is_answered || has_notice || !run_->live()) request.answers_before.reset();
  }
}

void RunPage::refresh_controls() {
  const run::History& history = run_->history;
  const bool live = run_->live();
  start_->setVisible(!live);
  start_->setEnabled(!run_->is_sample && run_->has_ended());
  clone_->setVisible(!live);
  download_->setVisible(run_->address.has_value());
  download_->setEnabled(!history.checkpoints.empty());
  if (!live) is_stopping_ = false;
  pause_->setVisible(live);
  pause_->setText(history.control.paused ? "Go on" : "Pause");
  stop_->setVisible(live);
  switch_->setEnabled(live);
  for (const Request& request : requests_) request.button->setEnabled(live);
  // Between a click and its answer the switch stays where the user put it.
  if (std::exchange(graph_changes_seen_, history.graph_changes.size()) !=
          history.graph_changes.size() &&
      !history.graph_changes.empty()) {
    const run::Tier wanted = history.graph_changes.back().wanted;
    switch_->setChecked(wanted != run::Tier::off);
    if (wanted != run::Tier::off) tier_when_on_ = wanted;
  }
  refresh_menu();
}

void RunPage::refresh_menu() {
  for (const auto& [action, button] : menu_entries_)
    action->setEnabled(button->isVisible() && button->isEnabled());
}

void RunPage::showEvent(QShowEvent* /*event*/) { refresh_menu(); }

void RunPage::hideEvent(QHideEvent* /*event*/) { refresh_menu(); }

void RunPage::refresh_status() {
  const Colors colors(palette());
  const RunStatus status = status_of(*run_);
  const QColor color = std::array{colors.faint_text, colors.eager, colors.capture, colors.replay,
                                  colors.warning}[static_cast<size_t>(status.tone)];
  QString text = to_qt(status.brief);
  if (requests_[0].answers_before)
    text += run_->history.control.paused ? " · records when you go on" : " · recording";
  if (requests_[1].answers_before) text = "Comparing";
  if (requests_[2].answers_before) text = "Checking";
  if (is_stopping_ && run_->live()) text = "Saving";
  status_->setText(text);
  QPalette lit = light_->palette();
  lit.setColor(QPalette::WindowText, color);
  light_->setPalette(lit);

  const char* button =
      std::array{"", "Retry", "Restart Reprise"}[static_cast<size_t>(status.remedy)];
  explanation_->tell(to_qt(status.explanation), color, button, [this, remedy = status.remedy] {
    if (remedy == RunStatus::Remedy::retry) return send(run::RetryCapture{});
    emit restart_wanted();
  });
}

}  // namespace reprise::ui
