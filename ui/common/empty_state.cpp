#include "common/empty_state.h"

#include <QBoxLayout>
#include <QLabel>
#include <QPushButton>

#include "common/text.h"

namespace reprise::ui {

EmptyState::EmptyState(const QString& title, const QString& hint, QWidget* parent)
    : QWidget(parent),
      title_(plain_label(title)),
      hint_(plain_label(hint)),
      button_(new QPushButton),
      column_(new QVBoxLayout) {
  title_->setObjectName("emptyTitle");
  hint_->setObjectName("emptyHint");
  button_->setObjectName("emptyButton");

  QFont large = title_->font();
  large.setPointSizeF(large.pointSizeF() * 1.4);
  large.setWeight(QFont::DemiBold);
  title_->setFont(large);
  hint_->setTextInteractionFlags(Qt::TextSelectableByMouse);

  column_->setSpacing(12);
  column_->addStretch(2);
  for (QLabel* label : {title_, hint_}) {
    label->setAlignment(Qt::AlignCenter);
    label->setWordWrap(true);
    column_->addWidget(label);
  }
  column_->addWidget(button_, 0, Qt::AlignHCenter);
  column_->addStretch(3);

  auto* row = new QHBoxLayout(this);
  row->addStretch(1);
  row->addLayout(column_, 4);
  row->addStretch(1);

  button_->hide();
  connect(button_, &QPushButton::clicked, this, [this] {
    // A copy, because the call may set another button.
    if (const auto clicked = clicked_) clicked();
  });
}

void EmptyState::set_title(const QString& title) { title_->setText(title); }

void EmptyState::set_hint(const QString& hint) { hint_->setText(hint); }

void EmptyState::set_button(const QString& text, std::function<void()> clicked) {
  clicked_ = std::move(clicked);
  button_->setText(text);
  button_->setVisible(!text.isEmpty());
}

void EmptyState::add_widget(QWidget* widget) {
  column_->insertWidget(column_->indexOf(button_), widget);
}

}  // namespace reprise::ui
