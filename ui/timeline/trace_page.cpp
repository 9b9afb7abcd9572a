#include "timeline/trace_page.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QProgressBar>
#include <QSplitter>
#include <QStackedWidget>
#include <QTabWidget>
#include <QTimer>

#include "common/empty_state.h"
#include "common/kept_sizes.h"
#include "common/keyboard.h"
#include "common/text.h"
#include "timeline/canvas.h"
#include "timeline/details_table.h"
#include "timeline/diff_tab.h"
#include "timeline/export_button.h"
#include "timeline/findings_tab.h"
#include "timeline/graphs_tab.h"
#include "timeline/overview.h"
#include "timeline/search_bar.h"
#include "timeline/steps_tab.h"
#include "timeline/work_tab.h"

namespace reprise::ui {
namespace {

constexpr const char* key_help = R"(W, S or Ctrl+wheel: zoom
A, D, drag or Shift+wheel: pan
Click: select. Double click: zoom to it
Enter: select the work in the middle. Arrows: move the selection
Shift+drag, or drag on the ruler: mark a range
M: mark the selection. Esc: clear both
F: fit the selection, or the whole trace
Backspace: go back
/ and then Enter or Shift+Enter: search
Click a lane's title: fold it)";

}  // namespace

TracePage::TracePage(QWidget* first_tool)
    : stack_(new QStackedWidget),
      empty_(new EmptyState),
      progress_(new QProgressBar),
      notes_(plain_label()),
      verdict_(plain_label()),
      canvas_(new Canvas(view_)) {
  empty_->add_widget(progress_);
  progress_->hide();
  stack_->addWidget(empty_);
  auto* poll = new QTimer(this);
  connect(poll, &QTimer::timeout, this, [this] {
    if (loading_.running()) progress_->setValue(static_cast<int>(100 * *share_read_));
  });
  poll->start(50);

  notes_->setObjectName("traceNotes");
  notes_->setForegroundRole(QPalette::PlaceholderText);
  verdict_->setObjectName("verdict");
  QFont strong = verdict_->font();
  strong.setWeight(QFont::DemiBold);
  verdict_->setFont(strong);
  for (QLabel* label : {notes_, verdict_}) {
    label->setWordWrap(true);
    label->setTextInteractionFlags(Qt::TextSelectableByMouse);
  }
  auto* timeline = new QWidget;
  auto* column = new QVBoxLayout(timeline);
  column->setContentsMargins(0, 0, 0, 0);
  column->setSpacing(3);
  column->addWidget(verdict_);
  column->addWidget(notes_);
  column->addWidget(new Overview(view_));
  column->addWidget(canvas_, 1);
  auto* splitter = new QSplitter(Qt::Vertical);
  splitter->addWidget(timeline);
  splitter->addWidget(make_tables());
  splitter->setSizes({1800, 1100});
  keep_sizes(*splitter, "timeline");
  stack_->addWidget(splitter);

  auto* top_row = new QHBoxLayout;
  if (first_tool) top_row->addWidget(first_tool);
  top_row->addWidget(tools_ = make_tool_row(), 1);
  top_row->addStretch();
  tools_->hide();
  auto* page = new QVBoxLayout(this);
  page->setContentsMargins(0, 0, 0, 0);
  page->addLayout(top_row);
  page->addWidget(stack_, 1);
}

QWidget* TracePage::make_tool_row() {
  auto* tools = new QWidget;
  auto* row = new QHBoxLayout(tools);
  row->setContentsMargins(0, 0, 0, 0);
  row->addWidget(new SearchBar(view_, *canvas_));
  QLabel* keys = plain_label("W S zoom · A D pan · F fit · Enter select · M mark");
  keys->setForegroundRole(QPalette::PlaceholderText);
  keys->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  keys->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  keys->setToolTip(plain_tooltip(key_help));
  row->addWidget(keys, 1);
  auto* color_by = new QComboBox;
  color_by->addItems({"Colour by module", "Colour by phase", "Colour by kind"});
  connect(color_by, &QComboBox::currentIndexChanged, this, [this](int index) {
    view_.set_color_by(static_cast<ColorBy>(index));
    QSettings().setValue("colorBy", index);
  });
  color_by->setCurrentIndex(
      std::clamp(QSettings().value("colorBy").toInt(), 0, color_by->count() - 1));
  row->addWidget(color_by);
  row->addWidget(new ExportButton(view_, *canvas_->viewport()));
  return tools;
}

QWidget* TracePage::make_tables() {
  auto* tabs = new QTabWidget;
  tabs->setObjectName("answers");
  tabs->setDocumentMode(true);
  tabs->addTab(new WorkTab(view_), "Modules and kernels");
  const int findings = tabs->addTab(new FindingsTab(view_), "Findings");
  const int steps = tabs->addTab(new StepsTab(view_), "Steps");
  const int graphs = tabs->addTab(new GraphsTab(view_), "Graphs");
  tabs->addTab(new DiffTab(view_), "Diff");
  connect(&view_, &TraceView::answers_changed, this, [=, this] {
    const trace::Answers& answers = view_.answers();
    verdict_->setText(answers.diagnosis.verdict.empty() ? "Looking at the steps…"
                                                        : to_qt(answers.diagnosis.verdict));
    if (answers.diagnosis.verdict.empty()) return;
    tabs->setTabText(findings, QString("Findings (%1)").arg(answers.diagnosis.findings.size()));
    tabs->setTabVisible(steps, !answers.summary.steps.empty());
    tabs->setTabVisible(graphs, !answers.graphs.empty());
  });
  auto* tables = new QSplitter;
  tables->addWidget(new DetailsTable(view_));
  tables->addWidget(tabs);
  tables->setSizes({760, 2740});
  keep_sizes(*tables, "details");
  return tables;
}

void TracePage::show_hint(const QString& title, const QString& hint) {
  loading_.cancel();
  view_.set_trace(nullptr);
  empty_->set_title(title);
  empty_->set_hint(hint);
  empty_->set_button({});
  progress_->hide();
  tools_->hide();
  stack_->setCurrentWidget(empty_);
}

void TracePage::open(const std::filesystem::path& file_or_folder) {
  open(file_or_folder, [file_or_folder](const std::stop_token&) { return file_or_folder; });
}

void TracePage::open(const std::filesystem::path& name, const TraceSource& source) {
  show_hint("Opening", to_qt(name.filename().string()));
  empty_->set_button("Cancel", [this] { show_hint("Cancelled", "The trace was not opened."); });
  progress_->setValue(0);
  progress_->show();
  share_read_ = std::make_shared<std::atomic<double>>();
  // Arrows that go through the tabs or the recordings keep doing so.
  const QWidget* focus = window()->focusWidget();
  const bool is_choosing =
      focus && is_using_keyboard() && (focus->inherits("QTabBar") || focus->inherits("QComboBox"));
  loading_.start(
      [source, share = share_read_](const std::stop_token& stop) {
        const trace::ReadOptions options{[&](double done) { *share = done; }, stop};
        return std::make_shared<const LoadedTrace>(read_trace(source(stop), options));
      },
      [this, name, is_choosing](std::shared_ptr<const LoadedTrace> loaded) {
        show_trace(std::move(loaded));
        if (canvas_->isVisible() && !is_choosing) canvas_->setFocus();
        emit opened(name);
      },
      [this](const QString& message) { show_hint("This trace cannot be opened", message); });
}

void TracePage::show_trace(std::shared_ptr<const LoadedTrace> loaded) {
  QStringList notes;
  for (const std::string& note : loaded->trace.report().notes) notes << to_qt(note);
  if (loaded->trace.size() == 0) return show_hint("This trace has no events", notes.join(' '));
  notes_->setText(notes.join(' '));
  notes_->setVisible(!notes.isEmpty());
  tools_->show();
  stack_->setCurrentIndex(1);
  view_.set_trace(std::move(loaded));
}

}  // namespace reprise::ui
