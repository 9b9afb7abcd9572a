#include "timeline/search_bar.h"

#include <QApplication>
#include <QBoxLayout>
#include <QLabel>
#include <QLineEdit>
#include <QShortcut>
#include <QToolButton>

#include "base/text.h"
#include "common/text.h"

namespace reprise::ui {

SearchBar::SearchBar(TraceView& view, QWidget& timeline)
    : view_(view), field_(new QLineEdit), count_(plain_label()) {
  field_->setObjectName("search");
  field_->setPlaceholderText("Find a kernel or module  ( / )");
  field_->setClearButtonEnabled(true);
  field_->setFixedWidth(fontMetrics().horizontalAdvance(field_->placeholderText()) + 40);
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(0, 0, 0, 0);
  row->addWidget(field_);
  for (const int direction : {-1, 1}) {
    auto* button = new QToolButton;
    button->setArrowType(direction < 0 ? Qt::LeftArrow : Qt::RightArrow);
    button->setToolTip(direction < 0 ? "Previous match (Shift+Enter)" : "Next match (Enter)");
    connect(button, &QToolButton::clicked, this, [this, direction] { go_to_match(direction); });
    row->addWidget(button);
  }
  row->addWidget(count_);

  connect(field_, &QLineEdit::textChanged, this, &SearchBar::search);
  connect(field_, &QLineEdit::returnPressed, this,
          [this] { go_to_match(QApplication::keyboardModifiers() & Qt::ShiftModifier ? -1 : 1); });
  connect(new QShortcut(Qt::Key_Slash, &timeline), &QShortcut::activated, this, [this] {
    field_->setFocus();
    field_->selectAll();
  });
  connect(new QShortcut(Qt::Key_Escape, field_, nullptr, nullptr, Qt::WidgetShortcut),
          &QShortcut::activated, &timeline, qOverload<>(&QWidget::setFocus));
  connect(&view, &TraceView::trace_changed, field_, &QLineEdit::clear);
}

void SearchBar::search() {
  searching_.cancel();
  matches_.clear();
  count_->clear();
  if (field_->text().isEmpty() || !view_.loaded()) return;
  const auto take = [this](std::vector<trace::SliceId> found) {
    matches_ = std::move(found);
    count_->setText("no match");
    const auto start_of = [&](trace::SliceId slice) { return view_.trace().start(slice); };
    match_ =
        std::ranges::lower_bound(matches_, view_.visible().begin, {}, start_of) - matches_.begin();
    go_to_match(0);
  };
  count_->setText("searching…");
  searching_.start([loaded = view_.loaded(), text = field_->text().toStdString()](
                       const std::stop_token&) { return loaded->trace.search(text); },
                   take);
}

void SearchBar::go_to_match(int direction) {
  if (matches_.empty()) return;
  match_ = (match_ + matches_.size() + direction) % matches_.size();
  count_->setText(to_qt(format_count(static_cast<int64_t>(match_) + 1) + " of " +
                        format_count(std::ssize(matches_))));
  view_.go_to(matches_[match_]);
}

}  // namespace reprise::ui
