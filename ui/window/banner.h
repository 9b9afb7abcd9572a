#pragma once

#include <QFrame>

#include <functional>

class QLabel;
class QPushButton;

namespace reprise::ui {

/// A tinted line of plain text with at most one button. Hidden while it has no text.
class Banner : public QFrame {
 public:
  explicit Banner(const QString& name);
  void tell(const QString& text, const QColor& color = {}, const QString& button = {},
            std::function<void()> clicked = {});

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  QLabel* text_;
  QPushButton* button_;
  QColor color_;
  std::function<void()> clicked_;
};

}  // namespace reprise::ui
