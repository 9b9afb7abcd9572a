#pragma once

#include <QWidget>

#include <functional>

class QLabel;
class QPushButton;
class QVBoxLayout;

namespace reprise::ui {

/// Fills a view that has nothing to show, and says what to do next. All text is plain.
/// Its children are named emptyTitle, emptyHint and emptyButton.
class EmptyState : public QWidget {
 public:
  explicit EmptyState(const QString& title = {}, const QString& hint = {},
                      QWidget* parent = nullptr);

  void set_title(const QString& title);
  void set_hint(const QString& hint);
  /// An empty `text` hides the button.
  void set_button(const QString& text, std::function<void()> clicked = {});
  /// Puts `widget` between the hint and the button.
  void add_widget(QWidget* widget);

 private:
  QLabel* title_;
  QLabel* hint_;
  QPushButton* button_;
  QVBoxLayout* column_;
  std::function<void()> clicked_;
};

}  // namespace reprise::ui
