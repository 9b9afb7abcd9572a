#include "window/main_window.h"

#include <QApplication>
#include <QBoxLayout>
#include <QDropEvent>
#include <QFileInfo>
#include <QInputDialog>
#include <QLabel>
#include <QMenuBar>
#include <QMessageBox>
#include <QMimeData>
#include <QPushButton>
#include <QScreen>
#include <QSettings>
#include <QSplitter>
#include <QStackedWidget>
#include <QTimer>

#include "base/text.h"
#include "common/dialogs.h"
#include "common/kept_sizes.h"
#include "common/text.h"
#include "remote/remote_run.h"
#include "run/config_file.h"
#include "run/run_folder.h"
#include "timeline/trace_page.h"
#include "window/appearance.h"
#include "window/host_row.h"
#include "window/manual.h"
#include "window/new_run_page.h"
#include "window/open_trace_page.h"
#include "window/run_list.h"
#include "window/run_page.h"

namespace reprise::ui {
namespace fs = std::filesystem;

MainWindow::MainWindow(std::shared_ptr<run::Engine> engine, fs::path runs_folder)
    : engine_(std::move(engine)),
      runs_folder_(std::move(runs_folder)),
      list_(new RunList(runs_folder_)),
      pages_(new QStackedWidget),
      new_run_(new NewRunPage(engine_)),
      run_page_(new RunPage(engine_)),
      open_trace_(new OpenTracePage),
      trace_page_(new TracePage) {
  trace_page_->setObjectName("trace");
  trace_page_->setContentsMargins(8, 8, 8, 8);
  for (QWidget* page :
       std::initializer_list<QWidget*>{new_run_, run_page_, open_trace_, trace_page_})
    pages_->addWidget(page);
  auto* splitter = new QSplitter;
  splitter->addWidget(make_sidebar());
  splitter->addWidget(pages_);
  splitter->setStretchFactor(1, 1);
  splitter->setSizes({185, 1095});
  setCentralWidget(splitter);
  make_menus();
  setAcceptDrops(true);
  resize(QSize(1280, 800).boundedTo(screen()->availableSize() - QSize(0, 40)));
  restoreGeometry(QSettings().value("geometry").toByteArray());
  keep_sizes(*splitter, "sidebar");

  connect(list_, &RunList::chosen, this, &MainWindow::show_run);
  connect(list_, &RunList::ticks_changed, this, &MainWindow::update_overlays);
  connect(new_run_, &NewRunPage::start_wanted, this,
          [this](const run::Settings& settings, const remote::Host& host) {
            start(run::Task::train, settings, host);
          });
  connect(new_run_, &NewRunPage::sample_wanted, this, [this] { open(sample_run_folder()); });
  connect(run_page_, &RunPage::resume_wanted, this, &MainWindow::resume);
  connect(run_page_, &RunPage::clone_wanted, this, &MainWindow::clone);
  connect(run_page_, &RunPage::download_wanted, this, &MainWindow::download);
  connect(run_page_, &RunPage::restart_wanted, this, &MainWindow::restart);
  connect(open_trace_, &OpenTracePage::chosen, this, &MainWindow::open);
  connect(trace_page_, &TracePage::opened, open_trace_, &OpenTracePage::remember);
  auto* timer = new QTimer(this);
  connect(timer, &QTimer::timeout, this, &MainWindow::poll);
  timer->start(66);
  show_form();
}

QWidget* MainWindow::make_sidebar() {
  auto* sidebar = new QWidget;
  auto* column = new QVBoxLayout(sidebar);
  column->setContentsMargins(9, 9, 0, 9);
  auto* new_run = new QPushButton("New run");
  new_run->setObjectName("newRun");
  connect(new_run, &QPushButton::clicked, this, &MainWindow::show_form);
  auto* open_trace = new QPushButton("Open trace");
  open_trace->setObjectName("openTrace");
  connect(open_trace, &QPushButton::clicked, this,
          [this] { show_page(open_trace_, "Open a trace"); });
  column->addWidget(new_run);
  column->addWidget(open_trace);
  column->addSpacing(6);
  column->addWidget(plain_label("Runs"));
  column->addWidget(list_, 1);
  return sidebar;
}

void MainWindow::make_menus() {
  QMenu* file = menuBar()->addMenu("&File");
  file->addAction("&New run", QKeySequence::New, this, &MainWindow::show_form);
  file->addAction("&Open trace or config…", QKeySequence::Open, open_trace_,
                  &OpenTracePage::choose_file);
  file->addAction("Open run or trace &folder…", open_trace_, &OpenTracePage::choose_folder);
  file->addAction("Open on a &server…", this, [this] {
    const QString address = QInputDialog::getText(this, "Open on a server",
                                                  "A run folder or a trace, as user@host:path");
    if (!address.isEmpty()) open(to_path(address.trimmed()));
  });
  file->addMenu(open_trace_->recent_menu());
  file->addSeparator();
  file->addAction("&Quit", Qt::CTRL | Qt::Key_Q, this, &QWidget::close);

  run_page_->fill_menu(*menuBar()->addMenu("&Run"));

  QMenu* view = menuBar()->addMenu("&View");
  view->addAction("Run &list", Qt::CTRL | Qt::Key_L, list_, qOverload<>(&QWidget::setFocus));
  view->addSeparator();
  offer_appearances(*view);

  QMenu* help = menuBar()->addMenu("&Help");
  help->addAction("&Manual", QKeySequence::HelpContents, this, [this] { show_manual(*this); });
  help->addAction("&About", this, [this] {
    QMessageBox::about(this, "About Reprise",
                       "Reprise " + QApplication::applicationVersion() +
                           "\n\nIts source is under the MIT licence. This program links "
                           "QCustomPlot, and so is under the GPL, version 3.");
  });
}

void MainWindow::show_page(QWidget* page, const std::string& title) {
  asking_.cancel();
  if (page != run_page_) list_->clearSelection();
  pages_->setCurrentWidget(page);
  // Qt reads [*] in a title as a placeholder, and two of them as the text itself.
  setWindowTitle(to_qt(title).replace("[*]", "[*][*]") + " – Reprise");
}

void MainWindow::show_form() { show_page(new_run_, "New run"); }

void MainWindow::open_remote(const remote::Address& address) {
  const remote::Host host = remembered_host(address.host);
  show_page(trace_page_, address.text());
  trace_page_->show_hint("Connecting", to_qt(address.text()));
  asking_.start(
      [=](const std::stop_token& stop) { return find_run(host, address.path, stop); },
      [=, this](const std::optional<remote::Address>& run) {
        if (run) {
          list_->remember(run->text());
          return show_run(run->text());
        }
        trace_page_->open(address.text(), [=, copies = std::make_shared<TemporaryFolder>()](
                                              const std::stop_token& stop) {
          return fetch_trace(host, address.path, copies->path(), stop);
        });
      },
      [this](const QString& message) { trace_page_->show_hint("This cannot be opened", message); });
}

void MainWindow::open(const fs::path& path) {
  if (const auto address = remote::parse_address(path)) return open_remote(*address);
  const fs::path whole = to_path(QFileInfo(to_qt(path.string())).absoluteFilePath());
  const std::string extension = lowercase(whole.extension().string());
  if (whole.filename().empty() && whole.has_relative_path()) return open(whole.parent_path());
  if (run::holds_run(whole)) {
    list_->remember(whole);
    show_run(whole);
  } else if (extension == ".yaml" || extension == ".yml") {
    show_form();
    try {
      new_run_->fill(run::read_config(whole));
    } catch (const InputError& error) {
      new_run_->show_problem(error.what());
    }
  } else if (run::is_exported(whole.string())) {
    show_form();
    new_run_->fill({{"model", whole}});
  } else {
    show_page(trace_page_, whole.filename());
    trace_page_->open(whole);
  }
}

std::shared_ptr<OpenRun> MainWindow::run_in(const fs::path& folder) {
  for (const auto& known : {live_, run_page_->run()}) {
    // A run elsewhere that has ended may have been resumed since, or be in reach again.
    if (known && known->folder == folder && (known->live() || !known->address)) return known;
  }
  const std::optional<remote::Address> address = remote::parse_address(folder);
  auto opened = std::make_shared<OpenRun>(
      OpenRun{.folder = folder,
              .link = address ? attach_run(remembered_host(address->host), address->path)
                              : run::open_run(folder),
              .is_sample = folder == sample_run_folder(),
              .address = address});
  opened->read_on();
  return opened;
}

void MainWindow::show_run(const fs::path& folder) {
  try {
    run_page_->show_run(run_in(folder));
    show_page(run_page_, folder.filename());
  } catch (const InputError& error) {
    show_warning(this, error.what());
  }
}

void MainWindow::update_overlays() {
  overlays_.clear();
  try {
    for (const fs::path& folder : list_->ticked()) overlays_.push_back(run_in(folder));
  } catch (const InputError& error) {
    show_warning(this, error.what());
  }
  run_page_->set_overlays({overlays_.begin(), overlays_.end()});
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (event->mimeData()->urls().value(0).isLocalFile()) event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) {
  open(to_path(event->mimeData()->urls().value(0).toLocalFile()));
}

}  // namespace reprise::ui
