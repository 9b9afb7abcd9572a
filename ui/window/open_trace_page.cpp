#include "window/open_trace_page.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QFileDialog>
#include <QFontDatabase>
#include <QLabel>
#include <QListWidget>
#include <QMenu>
#include <QPushButton>
#include <QSettings>

#include "common/empty_state.h"
#include "common/text.h"
#include "trace/reader.h"

namespace reprise::ui {
namespace {

constexpr const char* recent_traces_key = "traces";
constexpr qsizetype most_recent_traces = 8;

QWidget* make_snippet() {
  QLabel* code = plain_label(to_qt(trace::profiler_snippet).trimmed());
  code->setObjectName("snippet");
  code->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
  code->setTextInteractionFlags(Qt::TextSelectableByMouse);
  code->setFrameShape(QFrame::StyledPanel);
  code->setMargin(10);
  code->setBackgroundRole(QPalette::Base);
  code->setAutoFillBackground(true);
  auto* copy = new QPushButton("Copy");
  QObject::connect(copy, &QPushButton::clicked, copy,
                   [] { QApplication::clipboard()->setText(to_qt(trace::profiler_snippet)); });
  auto* snippet = new QWidget;
  auto* grid = new QGridLayout(snippet);
  grid->setContentsMargins(0, 12, 0, 0);
  grid->addWidget(plain_label("This records one with steps, modules and source lines:"), 0, 0);
  grid->addWidget(copy, 0, 1, Qt::AlignRight);
  grid->addWidget(code, 1, 0, 1, 2);
  return snippet;
}

}  // namespace

OpenTracePage::OpenTracePage()
    : recent_(new QListWidget), menu_(new QMenu("&Recent traces", this)) {
  auto* page = new EmptyState("Open a PyTorch trace",
                              "Drop it on this window, or choose it: the JSON of torch.profiler or "
                              "Chrome, plain or gzip, or a folder with one file for each rank.");
  auto* buttons = new QWidget;
  auto* row = new QHBoxLayout(buttons);
  row->addStretch();
  for (const bool is_file : {true, false}) {
    auto* button = new QPushButton(is_file ? "Choose a file…" : "Choose a folder…");
    connect(button, &QPushButton::clicked, this,
            is_file ? &OpenTracePage::choose_file : &OpenTracePage::choose_folder);
    row->addWidget(button);
  }
  row->addStretch();
  recent_->setObjectName("recentTraces");
  recent_->setTextElideMode(Qt::ElideMiddle);
  recent_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  for (const auto signal : {&QListWidget::itemClicked, &QListWidget::itemActivated}) {
    connect(recent_, signal, this, [this](const QListWidgetItem* item) {
      if (isVisible()) emit chosen(to_path(item->text()));
    });
  }
  page->add_widget(buttons);
  auto* recent = new QWidget;
  auto* column = new QVBoxLayout(recent);
  column->setContentsMargins(0, 0, 0, 0);
  column->addWidget(plain_label("Recent:"));
  column->addWidget(recent_);
  page->add_widget(recent);
  page->add_widget(make_snippet());
  (new QVBoxLayout(this))->addWidget(page);
  show_recent();
}

void OpenTracePage::choose_file() {
  const QString file =
      QFileDialog::getOpenFileName(window(), "Open a trace, a config or a model", {},
                                   "Known files (*.json *.gz *.yaml *.yml *.pt2);;All files (*)");
  if (!file.isEmpty()) emit chosen(to_path(file));
}

void OpenTracePage::choose_folder() {
  const QString folder =
      QFileDialog::getExistingDirectory(window(), "Open a run, or a folder of traces");
  if (!folder.isEmpty()) emit chosen(to_path(folder));
}

void OpenTracePage::remember(const std::filesystem::path& trace) {
  QSettings settings;
  QStringList recent = settings.value(recent_traces_key).toStringList();
  recent.prepend(to_qt(trace.string()));
  recent.removeDuplicates();
  settings.setValue(recent_traces_key, recent.mid(0, most_recent_traces));
  show_recent();
}

void OpenTracePage::show_recent() {
  const QStringList recent = QSettings().value(recent_traces_key).toStringList();
  recent_->clear();
  recent_->addItems(recent);
  recent_->parentWidget()->setVisible(!recent.isEmpty());
  recent_->setFixedHeight(recent_->count() * recent_->sizeHintForRow(0) + 6);
  menu_->clear();
  menu_->setEnabled(!recent.isEmpty());
  for (const QString& trace : recent) {
    menu_->addAction(QString(trace).replace("&", "&&"), this,
                     [this, trace] { emit chosen(to_path(trace)); });
  }
}

}  // namespace reprise::ui
