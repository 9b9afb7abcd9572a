// How the main window starts, follows and ends runs.

#include <QApplication>
#include <QCloseEvent>
#include <QInputDialog>
#include <QMessageBox>
#include <QProcess>
#include <QPushButton>
#include <QSettings>
#include <QStatusBar>
#include <QTimer>

#include <set>

#include "common/dialogs.h"
#include "common/text.h"
#include "remote/remote_run.h"
#include "run/config_file.h"
#include "run/run_copy.h"
#include "run/session.h"
#include "window/host_row.h"
#include "window/main_window.h"
#include "window/new_run_page.h"
#include "window/run_list.h"
#include "window/run_page.h"

namespace reprise::ui {
namespace fs = std::filesystem;

void MainWindow::start(run::Task task, run::Settings settings, const remote::Host& host) {
  if (live_ && !live_->live()) poll();
  // A run on another machine goes on without this window.
  if (trains_here()) {
    throw Error("{} is still training; stop it first", live_->folder.filename().string());
  }
  OpenRun started{.folder = task == run::Task::resume ? run_page_->run()->folder : ""};
  if (host.name.empty()) {
    if (settings["out"].empty())
      settings["out"] = run::next_run_folder(runs_folder_, settings["model"]);
    started.link = std::make_unique<run::Session>(engine_, task, settings);
  } else {
    started.link = start_run(host, task, settings);
    started.address = {host.name, settings["out"]};
  }
  live_ = std::make_shared<OpenRun>(std::move(started));
  run_page_->show_run(live_);
  show_page(run_page_,
            host.name.empty() ? fs::path(settings["out"]).filename().string() : host.name);
  run_page_->focus_switch();
}

void MainWindow::resume() {
  const OpenRun& shown = *run_page_->run();
  run::Settings settings = {{"out", shown.address ? shown.address->path : shown.folder.string()}};
  if (!shown.history.graph_changes.empty())
    settings["cuda_graph"] = to_string(shown.history.graph_changes.back().wanted);
  const int64_t done = shown.history.step();
  if (shown.history.end && shown.history.end->outcome == run::Outcome::finished) {
    bool accepted = false;
    const double steps = QInputDialog::getDouble(
        this, "Resume", "This run has finished. Train on until step:", 2.0 * done, done + 1.0, 1e12,
        0, &accepted);
    if (!accepted) return;
    settings["steps"] = std::to_string(std::llround(steps));
  }
  const std::optional<run::EndEvent>& end = shown.history.end;
  if (end && end->diverged) {
    settings["lr"] =
        QInputDialog::getText(this, "Resume",
                              "This run diverged. Go on with the learning rate:", QLineEdit::Normal,
                              QString::number(shown.history.control.lr / 10))
            .toStdString();
    if (settings["lr"].empty()) return;
  }
  try {
    start(run::Task::resume, settings,
          shown.address ? remembered_host(shown.address->host) : remote::Host());
  } catch (const Error& error) {
    show_warning(this, error.what());
  }
}

void MainWindow::clone() {
  const OpenRun& shown = *run_page_->run();
  asking_.start(
      [config = shown.source_of(std::string(run::config_name))](const std::stop_token& stop) {
        return run::read_config(config(stop));
      },
      [this, host = shown.address.value_or(remote::Address()).host](const run::Settings& settings) {
        show_form();
        new_run_->set_host(host);
        new_run_->fill(settings);
      },
      [this](const QString& message) { show_warning(this, message); });
}

void MainWindow::download() {
  const OpenRun& shown = *run_page_->run();
  const fs::path folder =
      run::next_run_folder(runs_folder_, shown.folder.filename().string() + "-copy");
  statusBar()->showMessage("Downloading into " + to_qt(folder.string()));
  downloading_.start(
      [link = shown.link, folder](const std::stop_token&) {
        copy_run(*link, folder);
        return true;
      },
      [this, folder](bool) {
        setStatusBar(nullptr);
        open(folder);
      },
      [this](const QString& message) {
        setStatusBar(nullptr);
        show_warning(this, message);
      });
}

void MainWindow::restart() {
  const QString folder = to_qt(run_page_->run()->folder.string());
  if (close()) QProcess::startDetached(QApplication::applicationFilePath(), {folder});
}

void MainWindow::poll() {
  const std::shared_ptr<OpenRun> shown = run_page_->run();
  const bool was_unnamed = live_ && live_->folder.empty();
  bool changed = false;
  std::set<std::shared_ptr<OpenRun>> runs(overlays_.begin(), overlays_.end());
  runs.insert({live_, shown});
  for (const auto& run : runs) changed = (run && run->read_on()) || changed;
  if (was_unnamed && !live_->folder.empty()) list_->remember(live_->folder);
  if (live_ && live_->has_ended()) end_live_run();
  list_->set_live(live_ ? live_->folder : fs::path());
  if (changed) run_page_->refresh();
}

void MainWindow::end_live_run() {
  const std::shared_ptr<OpenRun> ended = std::exchange(live_, nullptr);
  const run::EndEvent end = ended->history.end.value_or(run::EndEvent{.reason = "it was cut off"});
  if (is_closing_ && end.outcome != run::Outcome::failed) close();
  is_closing_ = false;
  if (ended->history.start) return;
  if (ended->folder.empty()) {
    show_form();
    new_run_->show_problem(to_qt(end.reason));
  } else {
    // A resume that is refused leaves the run as it was.
    show_run(std::exchange(ended->folder, {}));
    show_warning(this, to_qt(end.reason));
  }
}

void MainWindow::closeEvent(QCloseEvent* event) {
  QSettings().setValue("geometry", saveGeometry());
  event->setAccepted(!trains_here());
  if (!trains_here() || is_closing_) return;
  auto* question =
      new QMessageBox(QMessageBox::Question, "Reprise", "A run is training. Stop it and quit?",
                      QMessageBox::Cancel, this);
  question->setInformativeText("It is saved, and you can resume it later.");
  question->setAttribute(Qt::WA_DeleteOnClose);
  QPushButton* stop = question->addButton("Stop and quit", QMessageBox::AcceptRole);
  stop->setObjectName("stopAndQuit");
  connect(stop, &QPushButton::clicked, this, &MainWindow::stop_and_close);
  question->open();
}

void MainWindow::stop_and_close() {
  if (!trains_here()) return QTimer::singleShot(0, this, &QWidget::close);
  is_closing_ = true;
  live_->link->send(run::Stop{});
}

}  // namespace reprise::ui
