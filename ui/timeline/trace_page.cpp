#include "timeline/trace_page.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QProgressBar>
#include <QShortcut>
#include <QStackedWidget>
#include <QTimer>
#include <QToolButton>

#include "common/empty_state.h"
#include "common/text.h"
#include "timeline/canvas.h"
#include "timeline/overview.h"
#include "timeline/trace_tables.h"

namespace reprise::ui {

TracePage::TracePage()
    : top_row_(new QHBoxLayout),
      stack_(new QStackedWidget),
      empty_(new EmptyState),
      progress_(new QProgressBar),
      notes_(plain_label()),
      canvas_(new Canvas(view_)),
      search_(new QLineEdit),
      match_count_(plain_label()) {
  empty_->add_widget(progress_);
  progress_->hide();
  stack_->addWidget(empty_);
  auto* poll = new QTimer(this);
  connect(poll, &QTimer::timeout, this, [this] {
    if (loading_.running()) progress_->setValue(static_cast<int>(100 * *share_read_));
  });
  poll->start(50);

  notes_->setObjectName("traceNotes");
  notes_->setWordWrap(true);
  auto* timeline = new QWidget;
  auto* column = new QVBoxLayout(timeline);
  column->setContentsMargins(0, 0, 0, 0);
  column->setSpacing(3);
  column->addWidget(notes_);
  column->addWidget(new Overview(view_));
  column->addWidget(canvas_, 1);
  auto* splitter = new QSplitter(Qt::Vertical);
  splitter->addWidget(timeline);
  splitter->addWidget(new TraceTables(view_));
  splitter->setSizes({2000, 1000});
  stack_->addWidget(splitter);

  top_row_->addWidget(tools_ = make_tool_row(), 1);
  top_row_->addStretch();
  tools_->hide();
  auto* page = new QVBoxLayout(this);
  page->setContentsMargins(0, 0, 0, 0);
  page->addLayout(top_row_);
  page->addWidget(stack_, 1);
}

void TracePage::add_tool(QWidget* tool) { top_row_->insertWidget(0, tool); }

QWidget* TracePage::make_tool_row() {
  auto* tools = new QWidget;
  auto* row = new QHBoxLayout(tools);
  row->setContentsMargins(0, 0, 0, 0);
  search_->setObjectName("search");
  search_->setPlaceholderText("Find a kernel or module  ( / )");
  search_->setClearButtonEnabled(true);
  search_->setFixedWidth(230);
  connect(search_, &QLineEdit::textChanged, this, &TracePage::search);
  connect(search_, &QLineEdit::returnPressed, this, [this] { go_to_match(1); });
  connect(new QShortcut(Qt::Key_Slash, canvas_), &QShortcut::activated, search_,
          qOverload<>(&QWidget::setFocus));
  row->addWidget(search_);
  for (const int direction : {-1, 1}) {
    auto* button = new QToolButton;
    button->setArrowType(direction < 0 ? Qt::LeftArrow : Qt::RightArrow);
    button->setToolTip(direction < 0 ? "Previous match" : "Next match");
    connect(button, &QToolButton::clicked, this, [this, direction] { go_to_match(direction); });
    row->addWidget(button);
  }
  row->addWidget(match_count_);

  QLabel* keys =
      plain_label("W S or Ctrl+wheel zoom · A D or drag pan · Shift+drag marks · F fits");
  keys->setForegroundRole(QPalette::PlaceholderText);
  keys->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  keys->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  row->addWidget(keys, 1);
  auto* color_by = new QComboBox;
  color_by->addItems({"Colour by module", "Colour by phase", "Colour by kind"});
  connect(color_by, &QComboBox::currentIndexChanged, this,
          [this](int index) { view_.set_color_by(static_cast<ColorBy>(index)); });
  row->addWidget(color_by);
  return tools;
}

void TracePage::show_hint(const QString& title, const QString& hint) {
  loading_.cancel();
  search_->clear();
  view_.set_trace(nullptr);
  empty_->set_title(title);
  empty_->set_hint(hint);
  empty_->set_button({});
  progress_->hide();
  tools_->hide();
  stack_->setCurrentWidget(empty_);
}

void TracePage::open(const std::filesystem::path& file_or_folder) {
  show_hint("Opening", to_qt(file_or_folder.filename().string()));
  empty_->set_button("Cancel", [this] { show_hint("Cancelled", "The trace was not opened."); });
  progress_->setValue(0);
  progress_->show();
  share_read_ = std::make_shared<std::atomic<double>>();
  loading_.start(
      [file_or_folder, share = share_read_](const std::stop_token& stop) {
        const trace::ReadOptions options{[&](double done) { *share = done; }, stop};
        return std::make_shared<const LoadedTrace>(read_trace(file_or_folder, options));
      },
      [this](std::shared_ptr<const LoadedTrace> loaded) { show_trace(std::move(loaded)); },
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
  canvas_->setFocus();
}

void TracePage::search() {
  searching_.cancel();
  matches_.clear();
  match_count_->clear();
  if (search_->text().isEmpty() || !view_.loaded()) return;
  searching_.start([loaded = view_.loaded(), text = search_->text().toStdString()](
                       const std::stop_token&) { return loaded->trace.search(text); },
                   [this](std::vector<trace::SliceId> found) {
                     matches_ = std::move(found);
                     match_count_->setText("no match");
                     match_ = std::ranges::lower_bound(matches_, view_.visible().begin, {},
                                                       [&](trace::SliceId slice) {
                                                         return view_.trace().start(slice);
                                                       }) -
                              matches_.begin();
                     go_to_match(0);
                   });
}

void TracePage::go_to_match(int direction) {
  if (matches_.empty()) return;
  match_ = (match_ + matches_.size() + direction) % matches_.size();
  match_count_->setText(QString("%1 of %2").arg(match_ + 1).arg(matches_.size()));
  view_.select(matches_[match_]);
  canvas_->reveal(matches_[match_]);
}

}  // namespace reprise::ui
