#include "window/new_run_page.h"

#include <QBoxLayout>
#include <QDir>
#include <QLabel>
#include <QPushButton>
#include <QScrollArea>
#include <QTimer>

#include "base/error.h"
#include "common/colors.h"
#include "common/text.h"
#include "run/config_file.h"
#include "window/banner.h"
#include "window/host_row.h"
#include "window/resources.h"
#include "window/run_form.h"

namespace reprise::ui {
namespace {

QLabel* heading(const QString& text, double scale) {
  QLabel* label = plain_label(text);
  QFont font = label->font();
  font.setPointSizeF(font.pointSizeF() * scale);
  font.setBold(true);
  label->setFont(font);
  return label;
}

QPushButton* add_card(QBoxLayout& row, const QString& title, const QString& text,
                      const QString& action) {
  auto* card = new QFrame;
  card->setFrameShape(QFrame::StyledPanel);
  card->setBackgroundRole(QPalette::Base);
  card->setAutoFillBackground(true);
  QLabel* words = plain_label(text);
  words->setWordWrap(true);
  words->setAlignment(Qt::AlignTop);
  auto* button = new QPushButton(action);
  auto* column = new QVBoxLayout(card);
  column->addWidget(heading(title, 1.1));
  column->addWidget(words, 1);
  column->addWidget(button, 0, Qt::AlignLeft);
  row.addWidget(card, 1);
  return button;
}

}  // namespace

NewRunPage::NewRunPage(std::shared_ptr<run::Engine> engine)
    : host_(new HostRow), form_(new RunForm(std::move(engine))), problem_(new Banner("problem")) {
  auto* start_button = new QPushButton("Start");
  start_button->setObjectName("start");
  start_button->setShortcut(Qt::CTRL | Qt::Key_Return);
  start_button->setToolTip("Starts the run that the form describes (Ctrl+Enter)");
  connect(start_button, &QPushButton::clicked, this,
          [this] { start([&] { return form_->settings(); }); });
  connect(form_, &RunForm::engine_failed, this, &NewRunPage::show_problem);

  connect(host_, &HostRow::changed, this,
          [this] { form_->set_remote(!host_->host().name.empty()); });

  auto* scrolled = new QWidget;
  auto* inner = new QVBoxLayout(scrolled);
  inner->setContentsMargins(0, 0, 0, 0);
  inner->addWidget(host_);
  inner->addWidget(form_);
  inner->addStretch();
  auto* scroller = new QScrollArea;
  scroller->setFrameShape(QFrame::NoFrame);
  scroller->setFocusPolicy(Qt::NoFocus);
  scroller->setWidgetResizable(true);
  scroller->setWidget(scrolled);

  auto* content = new QWidget;
  content->setMaximumWidth(860);
  auto* column = new QVBoxLayout(content);
  column->addWidget(heading("Try it, with no download", 1.3));
  column->addLayout(make_presets());
  column->addSpacing(12);
  auto* title = new QHBoxLayout;
  title->addWidget(heading("Train on your own data", 1.3), 1);
  title->addWidget(start_button);
  column->addLayout(title);
  column->addWidget(problem_);
  column->addWidget(scroller, 1);
  (new QHBoxLayout(this))->addWidget(content);
}

/// A preset is a config whose first two lines are comments: its title and a sentence about it.
QLayout* NewRunPage::make_presets() {
  auto* row = new QHBoxLayout;
  for (const QFileInfo& preset :
       QDir(resource_folder() / "presets").entryInfoList({"*.yaml"}, QDir::Files, QDir::Name)) {
    QFile file(preset.filePath());
    if (!file.open(QIODevice::ReadOnly)) continue;
    const QString title = file.readLine().mid(1).trimmed();
    QPushButton* button = add_card(*row, title, file.readLine().mid(1).trimmed(), "Start");
    button->setObjectName("preset " + preset.baseName());
    connect(button, &QPushButton::clicked, this, [this, path = preset.filesystemFilePath()] {
      start([&] { return run::read_config(path); });
    });
  }
  QPushButton* sample = add_card(
      *row, "A recorded GPU run",
      "Browse the curves, flips and kernel timelines of a real run. Needs no GPU.", "Open");
  sample->setObjectName("openSample");
  connect(sample, &QPushButton::clicked, this, &NewRunPage::sample_wanted);
  return row;
}

void NewRunPage::start(const std::function<run::Settings()>& settings) {
  show_problem({});
  try {
    host_->remember();
    emit start_wanted(settings(), host_->host());
  } catch (const Error& error) {
    show_problem(error.what());
  }
}

void NewRunPage::fill(const run::Settings& settings) {
  show_problem({});
  form_->set_settings(settings);
}

void NewRunPage::set_host(const std::string& name) { host_->set_host(name); }

void NewRunPage::show_problem(const QString& message) {
  problem_->tell(message, Colors(palette()).warning);
}

void NewRunPage::showEvent(QShowEvent* /*event*/) {
  // Loading LibTorch holds the dynamic linker's lock, which Qt needs for its first frame.
  QTimer::singleShot(100, form_, &RunForm::load_models);
}

}  // namespace reprise::ui
