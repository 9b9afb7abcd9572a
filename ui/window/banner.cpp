#include "window/banner.h"

#include <QHBoxLayout>
#include <QLabel>
#include <QPainter>
#include <QPushButton>

#include "common/colors.h"
#include "common/text.h"

namespace reprise::ui {

Banner::Banner(const QString& name) : text_(plain_label()), button_(new QPushButton) {
  text_->setObjectName(name);
  text_->setWordWrap(true);
  text_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  button_->setObjectName(name + "Button");
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(12, 6, 6, 6);
  row->addWidget(text_, 1);
  row->addWidget(button_);
  // A copy is called, since the call may replace it.
  connect(button_, &QPushButton::clicked, this, [this] { std::function{clicked_}(); });
  hide();
}

void Banner::tell(const QString& text, const QColor& color, const QString& button,
                  std::function<void()> clicked) {
  text_->setText(text);
  button_->setText(button);
  button_->setVisible(!button.isEmpty());
  clicked_ = std::move(clicked);
  if (std::exchange(color_, color) != color) update();
  setVisible(!text.isEmpty());
}

void Banner::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), Colors(palette()).tint(color_));
  painter.fillRect(0, 0, 4, height(), color_);
}

}  // namespace reprise::ui
